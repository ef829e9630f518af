"""Columns that are left out, carried along, one-hot or filled, against pandas."""

import pickle

import numpy as np
import pandas as pd
import pytest

from scalable_kpca import KernelPCAWarning, load
from scalable_kpca.data.inputs import RawFile

from ..reference import Naive, assert_close, gaussian
from .refusals import error_of

FIT = "fit {} -o model -k 3 --gamma 0.2"


@pytest.fixture(params=["x.csv", "x.parquet"])
def save(request, kpca):
    def save(table):
        write = table.to_csv if request.param == "x.csv" else table.to_parquet
        write(request.param, index=False)
        return request.param

    return save


@pytest.fixture
def table():
    table = pd.DataFrame(gaussian(120), columns=[*"abc"])
    table = table.assign(site=["north", "south", "south"] * 40, object=[10, 2] * 60)
    table.loc[[3, 50], "a"] = np.nan
    table.loc[7, "site"] = None
    return table


def one_hot(table):
    return pd.get_dummies(table, columns=["site", "object"], prefix_sep="=", dtype=float)


@pytest.mark.parametrize("rule", ["mean", "median"])
def test_levels_and_fill_values_are_learned_and_repeated(kpca, save, table, rule):
    fills = table[[*"abc"]].agg(rule).to_dict() | {"site": "south"}
    expected = one_hot(table.fillna(fills))
    result = kpca(f"{FIT.format(save(table))} --categorical site,object --missing {rule} --json")
    assert result.json["columns"] == list(expected.columns)
    assert_close(load("model").X_fit_, expected, 1e-12)

    new = table[:4].assign(b=[np.nan, 1, 2, 3], site=["east", "north", None, "north"], object=2.0)
    wanted = one_hot(new.fillna(fills).astype({"object": int})).reindex(
        columns=expected.columns, fill_value=0
    )
    scores = Naive(expected, 3, gamma=0.2).transform(wanted)
    said = kpca(f"transform model {save(new[new.columns[::-1]])} -o s.npy").err
    warning = next(line for line in said.splitlines() if "east" in line)
    assert "warning" in warning and "site" in warning and "1 row" in warning
    assert_close(np.load("s.npy"), scores, 1e-9)
    model = pickle.loads(pickle.dumps(load("model")))
    with pytest.warns(KernelPCAWarning, match=r"site.*east"):
        assert_close(model.transform(new), scores, 1e-9)
    assert_close(model.transform(wanted), scores, 1e-9)


def test_a_missing_level_is_a_missing_value(kpca, save, table):
    line = f"{FIT.format(save(table))} --categorical site,object"
    error = error_of(kpca(line))
    assert "3 values" in error and "--missing" in error
    table.loc[3, "site"] = "only in a dropped row"
    save(table)
    assert kpca(f"{line} --missing drop --json").json["dropped_rows"] == 3
    assert_close(load("model").X_fit_, one_hot(table.dropna()), 1e-15)


def test_none_is_a_level(kpca, save, table):
    name = save(table[["b"]].assign(pain=["None", "Mild"] * 60))
    report = kpca(f"{FIT.format(name)} --categorical pain --json").json
    assert report["columns"] == ["b", "pain=Mild", "pain=None"]


def test_categories_alone(kpca, save, table):
    kpca(f"{FIT.format(save(table[['site', 'object']].dropna()))} --categorical site,object")
    assert_close(load("model").X_fit_, one_hot(table[["site", "object"]].dropna()), 0)


def test_ids_and_labels_reach_the_output_as_they_were(kpca, save, table):
    table = table.dropna().assign(zip="007", size=0.5, batch="b", big=2**60 + 1)
    flags = "--id-column site --id-column batch --keep zip,object --keep size,big --exclude c"
    report = kpca(f"{FIT.format(save(table))} {flags} --scores s.parquet --json").json
    assert report["columns"] == ["a", "b"]
    carried = ["site", "batch", "zip", "object", "size", "big"]
    written = pd.read_parquet("s.parquet").iloc[:, : len(carried)]
    assert written.to_dict("list") == table[carried].to_dict("list")


def test_a_marker_of_missing_values_is_kept_in_the_model(kpca, save, table):
    kpca(f"{FIT.format(save(table[[*'bc']]))} --na-values=-200")
    error = error_of(kpca(f"transform model {save(table.assign(b=-200))} -o s.npy"))
    assert "120 values" in error and "'b'" in error


def test_columns_without_names_are_chosen_again_by_position(kpca, X):
    np.save("x.npy", np.column_stack([np.arange(200), X]))
    np.save("bare.npy", X)
    kpca(f"{FIT.format('x.npy')} --exclude 0")
    for name in ("x.npy", "bare.npy"):
        assert kpca(f"transform model {name} -o s.npy").status == 0
        assert_close(np.load("s.npy"), Naive(X, 3, gamma=0.2).scores, 1e-9)


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_a_column_of_an_array_can_have_any_role(kpca, X, name):
    ids = np.arange(200)[::-1]
    weights = np.arange(200) % 3 + 1
    codes = np.arange(200) % 2
    values = np.column_stack([ids, X, weights, codes]).astype(">f8")
    write = np.save if name == "x.npy" else np.savez
    write(name, values)
    last = values.shape[1] - 1
    roles = f"--id-column 0 --weight-column {last - 1} --categorical {last}"
    assert kpca(f"{FIT.format(name)} {roles}").status == 0
    assert kpca(f"transform model {name} --id-column 0 -o s.csv").status == 0
    features = np.column_stack([X, codes == 0, codes == 1])
    found = pd.read_csv("s.csv")
    repeated = Naive(features.repeat(weights, axis=0), 3, gamma=0.2)
    assert_close(found.iloc[:, 1:], repeated.transform(features), 1e-9)
    assert found["0"].tolist() == ids.tolist()


def test_few_columns_of_a_wide_array_are_read_within_the_memory_limit(kpca, monkeypatch):
    X = abs(np.random.default_rng(0).normal(size=(1500, 1000)))
    np.save("x.npy", X)
    sizes = []
    read = RawFile.__getitem__

    def measured_read(file, rows):
        values = read(file, rows)
        sizes.append(values.nbytes)
        return values

    monkeypatch.setattr(RawFile, "__getitem__", measured_read)
    flags = "--columns 1,2,3 --solver lanczos --memory-limit 8MB"
    assert kpca(f"{FIT.format('x.npy')} {flags} --weight-column 0").status == 0
    assert max(sizes) < 8e6 < X.nbytes


def test_a_vector_is_still_fitted_without_one_of_its_entries(kpca, X):
    pd.DataFrame({"price": X[:, 0] ** 2, "v": list(X)}).to_parquet("x.parquet")
    kpca(f"{FIT.format('x.parquet')} --exclude v[0]")
    assert_close(load("model").X_fit_, X[:, 1:], 1e-15)


def test_a_level_that_the_model_knows_is_never_missing(kpca, table):
    table = table[["b"]].assign(country=["NA", "ZA", "ZA"] * 40)
    table.to_parquet("x.parquet")
    table.to_csv("x.csv", index=False)
    kpca(f"{FIT.format('x.parquet')} --categorical country")
    assert kpca("transform model x.csv -o s.npy").status == 0
    assert_close(
        np.load("s.npy"), Naive(pd.get_dummies(table, dtype=float), 3, gamma=0.2).scores, 1e-9
    )


def test_a_model_without_names_says_how_it_takes_named_columns(kpca, save, X):
    np.save("x.npy", X)
    kpca(FIT.format("x.npy"))
    assert "warning" not in kpca("transform model x.npy -o expected.npy").err
    reordered = pd.DataFrame(X, columns=["a", "b", "c"])[["c", "a", "b"]]
    line = f"transform model {save(reordered)} -o s.npy"
    _, _, warning = kpca(line).err.partition("warning")
    assert "c, a, b" in warning and "--columns" in warning
    assert "warning" not in kpca(f"{line} --columns a,b,c").err
    assert_close(np.load("s.npy"), np.load("expected.npy"), 1e-9)


def test_an_id_that_only_rises_is_asked_about(kpca, save, table):
    months = [200101 + n // 12 * 100 + n % 12 for n in range(120)]
    name = save(table[["b"]].assign(month=months))
    assert "--id-column month" in error_of(kpca(FIT.format(name)))


def test_excluding_a_column_that_the_model_needs_is_refused(kpca):
    pd.DataFrame(gaussian(30), columns=["a", "b", "c"]).assign(d=0.5).to_csv("x.csv", index=False)
    kpca("fit x.csv -o model -k 2 --exclude d")
    assert kpca("transform model x.csv -o s.npy --exclude d").status == 0
    outcome = kpca("transform model x.csv -o t.npy --exclude b")
    assert outcome.status == 2 and "--exclude names b, which the model needs" in outcome.err
