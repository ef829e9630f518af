"""Row numbers, markers, headers and totals are not fitted unasked, and real data is not stopped."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ..reference import assert_close
from .refusals import error_of

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(RNG.normal(5, [1, 2, 3], (3000, 3)).round(4), columns=[*"abc"])
FIT = "-o model -k 2 --kernel linear --json"
WRITERS = {
    "csv": lambda table, name: table.to_csv(name, index=False),
    "parquet": lambda table, name: table.to_parquet(name, index=False),
    "npy": lambda table, name: np.save(name, table.to_numpy(float)),
}


@pytest.fixture(params=WRITERS)
def fit(request, kpca):
    def run(table, *flags):
        name = f"t.{request.param}"
        WRITERS[request.param](table, name)
        return kpca(f"fit {name} {FIT}", *flags)

    run.has_names = request.param != "npy"
    return run


def is_pca_of(table, outcome):
    values = table.to_numpy(float)
    expected = np.linalg.svd(values - values.mean(axis=0), compute_uv=False)[:2] ** 2
    assert_close(outcome.json["eigenvalues"], expected, 1e-8)


def readings(outcome):
    """The flags that a refusal offers: for what is no measurement, and for what is one."""
    offered = re.findall(r"--(?!missing)[a-z-]+(?:=\S+| (?!and)[^\s;.]+)?", error_of(outcome))
    return map(shlex.split, offered)


@pytest.mark.parametrize(
    "numbers",
    [
        np.arange(3000),
        7 * np.arange(3000) + 202_001,
        RNG.permutation(3000),
        np.arange(3000)[::-1],
        np.r_[0:5, 4:2999],
    ],
    ids=["counting", "with-steps", "shuffled", "falling", "one-repeat"],
)
def test_a_column_that_may_number_the_rows_is_asked_about(fit, numbers):
    table = CLEAN.assign(sample=numbers)
    as_id, as_measurement = readings(fit(table))
    is_pca_of(CLEAN, fit(table, *as_id))
    is_pca_of(table, fit(table, *as_measurement))


@pytest.mark.parametrize("name", ["id", "customer_id", "userID", "index", "Row", "Unnamed: 0"])
def test_a_column_that_is_named_as_an_id_is_left_out(fit, kpca, name):
    starts_again = np.r_[1:1001, 1:2001]
    table = CLEAN.assign(**{name: starts_again})
    outcome = fit(table)
    if fit.has_names:
        assert "--measured" in outcome.err and outcome.json["columns"] == [*"abc"]
        is_pca_of(CLEAN, outcome)
        assert kpca("transform model", next(Path().glob("t.*")), "-o", "s.npy").status == 0
        assert fit(table, "--measured", name).json["columns"] == [*table]


@pytest.mark.parametrize("marker", [-999, -9999.9, -99, -200, 999, 99999, 1e20, 9.96921e36])
def test_one_marker_in_any_row_is_asked_about(fit, marker):
    table = CLEAN.assign(b=CLEAN.b.mask(CLEAN.index == 2500, marker))
    as_missing, as_measurement = readings(fit(table))
    is_pca_of(CLEAN.drop(2500), fit(table, *as_missing, "--missing", "drop"))
    assert fit(table, *as_measurement).json["n_samples"] == 3000


def test_a_marker_in_new_rows_stops_a_transform_but_not_a_monitor(kpca):
    CLEAN.to_csv("t.csv", index=False)
    CLEAN[:1].assign(b=-999).to_csv("new.csv", index=False)
    kpca("fit t.csv -o model --false-alarm-rate 0.01")
    assert "--na-values=-999" in error_of(kpca("transform model new.csv -o s.csv"))
    assert kpca("score model new.csv -o s.csv --json").json["alarms"] == 1


@pytest.mark.parametrize(
    "table", [CLEAN, CLEAN[:6], CLEAN[:500] - 4.9], ids=["long", "short", "mixed"]
)
def test_a_last_row_that_is_the_sum_of_the_others_is_left_out(fit, table):
    totalled = pd.concat([table, table.sum().round(2).to_frame().T])
    outcome = fit(totalled)
    is_pca_of(table, outcome)
    assert "--skip-footer 0" in outcome.err
    is_pca_of(totalled, fit(totalled, "--skip-footer", 0))


@pytest.mark.parametrize("last_row", ["mean", "sum"])
def test_what_may_be_a_total_is_asked_about(fit, last_row):
    table = CLEAN[:200].abs()
    totalled = pd.concat([table, 1.3 * table.agg(["sum"]), table.agg([last_row])])
    as_total, as_measurement = readings(fit(totalled))
    is_pca_of(table, fit(totalled, *as_total))
    is_pca_of(totalled, fit(totalled, *as_measurement))


@pytest.mark.parametrize("place", [0, 50, 30_000])
def test_a_total_in_any_place_of_a_long_table_is_not_fitted(fit, place):
    table = pd.concat([CLEAN] * 10)
    outcome = fit(pd.concat([table[:place], table.agg(["sum"]), table[place:]]))
    if outcome.status:
        assert re.search("--skip-footer|--header-rows", error_of(outcome))
    else:
        assert outcome.json["n_samples"] == 30_000


def test_subtotals_are_not_fitted(fit):
    blocks = [CLEAN[start : start + 50] for start in (0, 50, 100)]
    table = pd.concat([part for block in blocks for part in (block, block.agg(["sum"]))])
    error = error_of(fit(table))
    # The first subtotal is row 50, counting from 0, which is line 52 below a header.
    assert re.search("row 50|line 52", error) and "--skip-footer 0" in error
    is_pca_of(table, fit(table, "--skip-footer", 0))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_footer_is_skipped_in_each_part(kpca, kind):
    Path("parts").mkdir()
    for n in range(3):
        part = CLEAN[60 * n : 60 * n + 60]
        WRITERS[kind](pd.concat([part, part.agg(["sum"])]), f"parts/{n}.{kind}")
    as_total, _ = readings(kpca(f"fit parts {FIT}"))
    is_pca_of(CLEAN[:180], kpca(f"fit parts {FIT}", *as_total))


def test_a_total_stops_a_calibration_but_is_an_alarm_to_a_monitor(kpca):
    CLEAN.to_csv("t.csv", index=False)
    pd.concat([CLEAN[:300], CLEAN[:300].agg(["sum", "mean"])]).to_csv("new.csv", index=False)
    kpca("fit t.csv -o model --false-alarm-rate 0.001")
    assert "--skip-footer 2" in error_of(kpca("calibrate model new.csv -o model"))
    assert kpca("score model new.csv -o s.csv --json").json["n_samples"] == 302


def test_a_name_that_a_measurement_could_have_is_asked_about(kpca):
    CLEAN.assign(ID=RNG.integers(20, 28, 3000)).to_csv("t.csv", index=False)
    assert "--measured ID" in error_of(kpca(f"fit t.csv {FIT}"))


def test_a_total_at_the_top_is_asked_about(kpca):
    table = CLEAN[:99]
    totalled = pd.concat([table.agg(["sum"]), table])
    totalled.to_csv("t.csv", index=False)
    as_total, as_measurement = readings(kpca(f"fit t.csv {FIT}"))
    is_pca_of(table, kpca(f"fit t.csv {FIT}", *as_total))
    is_pca_of(totalled, kpca(f"fit t.csv {FIT}", *as_measurement))


@pytest.mark.parametrize("header", [[310, 120, 270], [3, 1, 2], [7157, 4, 1956]])
def test_a_header_of_whole_numbers_is_asked_about(kpca, header):
    CLEAN.set_axis(header, axis=1).to_csv("t.csv", index=False)
    error = error_of(kpca(f"fit t.csv {FIT}"))
    assert "--header" in error and "--no-header" in error
    is_pca_of(CLEAN, kpca(f"fit t.csv {FIT} --header"))


@pytest.mark.parametrize(
    "table",
    [
        CLEAN[:100].assign(year=range(1900, 2000)),
        CLEAN.assign(index=RNG.lognormal(size=3000), level=RNG.choice([-100, 0, 100], 3000)),
        CLEAN.assign(people=np.sort(RNG.integers(10**12, size=3000))[::-1] // 10**5),
        CLEAN.assign(age=RNG.integers(100, size=3000), depth=RNG.integers(-1200, 0, 3000)),
        CLEAN.assign(month=np.arange(3000) // 250),
        pd.DataFrame(RNG.pareto(1.5, (9, 3000)).astype(int)).add_prefix("gene"),
        pd.DataFrame(RNG.integers(1, 9, (50, 4)).cumsum(axis=0)).add_prefix("cases"),
    ],
)
def test_measurements_are_not_stopped(fit, table):
    outcome = fit(table)
    if fit.has_names or "year" not in table:
        assert (outcome.json["n_samples"], outcome.json["n_features"]) == table.shape


def test_parts_give_the_same_features_and_labels_as_csv_and_as_parquet(kpca):
    table = CLEAN[:60].assign(open=CLEAN.a[:60] > 5)
    for kind in ("csv", "parquet"):
        for year, site in ((2020, "007"), (2022, "north")):
            folder = Path(kind, f"year={year}", f"site={site}")
            folder.mkdir(parents=True)
            WRITERS[kind](table, folder / f"part.{kind}")
        outcome = kpca(f"fit {kind} {FIT} --keep site --scores s.parquet")
        is_pca_of(pd.concat([table.assign(year=2020), table.assign(year=2022)]), outcome)
        assert outcome.json["columns"] == ["a", "b", "c", "open", "year"]
        assert list(pd.read_parquet("s.parquet").site.unique()) == ["007", "north"]


@pytest.mark.parametrize("names", [["t", "p"], ["t ", "P"]])
def test_one_column_never_serves_two_of_the_model_s(kpca, names):
    CLEAN.set_axis(["T", "t", "p"], axis=1).to_csv("t.csv", index=False)
    CLEAN[["b", "c"]].set_axis(names, axis=1).to_csv("new.csv", index=False)
    kpca(f"fit t.csv {FIT}")
    assert kpca("transform model new.csv -o s.csv").status == 2


def test_a_message_leaves_a_column_s_name_as_it_is(kpca):
    Path("t.csv").write_text("a,max_iter\n" + "1.5,2.5\n" * 9 + "1,oops\n2,3\n")
    assert "'max_iter'" in error_of(kpca(f"fit t.csv {FIT}"))


def fit_with_counter(kpca, name, period):
    CLEAN.assign(**{name: np.arange(3000) % period + 1}).to_csv("t.csv", index=False)
    return kpca(f"fit t.csv {FIT}")


@pytest.mark.parametrize(
    ("name", "period", "n_features"),
    [("Sample Number", 100, 3), ("Frame", 3000, 3), ("step", 4, 3), ("hour", 24, 4)],
)
def test_a_counter_may_start_again(kpca, name, period, n_features):
    assert fit_with_counter(kpca, name, period).json["n_features"] == n_features


def test_a_counter_whose_name_does_not_tell_is_asked_about(kpca):
    assert "--measured t" in error_of(fit_with_counter(kpca, "t", 12))


def test_a_constant_column_stops_a_distance_that_it_would_change(kpca):
    counts = pd.DataFrame(RNG.poisson(4, (30, 6)), columns=[*"abcdef"])
    counts.assign(label=0.03, numOtus=6, absent=0).to_csv("t.csv", index=False)
    error = error_of(kpca("fit t.csv -o m -k 2 --distance braycurtis"))
    assert "--exclude label,numOtus" in error and "absent" not in error
    for flags in (
        "euclidean",
        "jaccard --exclude label,numOtus",
        "cosine --measured label,numOtus",
    ):
        assert kpca(f"fit t.csv -o m -k 2 --distance {flags}").status == 0
    (counts > 3).astype(int).assign(everywhere=1).to_csv("t.csv", index=False)
    assert kpca("fit t.csv -o m -k 2 --distance jaccard").status == 0


@pytest.mark.parametrize(("value", "status"), [(7777, 0), (999999, 2), (-999, 2)])
def test_a_bright_spectrum_may_have_a_value_that_looks_like_a_marker(fit, value, status):
    spectra = np.random.default_rng(1).poisson(400, (60, 40))
    spectra[9] += 7500
    spectra[9, 20] = value
    assert fit(pd.DataFrame(spectra).add_prefix("band"), "--skip-footer", 0).status == status


def test_wavenumbers_after_an_empty_corner_are_the_header(kpca):
    bands = (101.37 + 2.113 * np.arange(50)).round(3)
    pd.DataFrame(RNG.poisson(400, (20, 50)), 30.07 * np.arange(20), bands).to_csv("t.csv")
    assert kpca(f"fit t.csv {FIT}").json["columns"] == [*map(str, bands)]
