"""A matrix of distances gives the same coordinates and names, however it is written."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from ..reference import assert_close
from .refusals import error_of

SIZE = 16
NAMES = [f"pond{number}" for number in range(SIZE)]
# One coordinate counts the rows, as an id would, and some distances are whole.
PLACES = np.column_stack([np.arange(SIZE), np.random.default_rng(0).normal(size=(SIZE, 4))])
D = cdist(PLACES, PLACES, "cityblock").round(6)
FIT = "-o model -k 2 --distance precomputed --scores scores.csv"


def coordinates(distances):
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-0.5 * centring @ distances**2 @ centring)
    largest = [-1, -2]
    return abs(vectors[:, largest] * values[largest] ** 0.5)


def check_scores(distances=D, names=None):
    scores = pd.read_csv("scores.csv", dtype={"sample": str})
    assert_close(abs(scores.to_numpy()[:, -2:].astype(float)), coordinates(distances), 1e-7)
    found_names = scores.iloc[:, 0].tolist() if scores.shape[1] > 2 else None
    assert found_names == names


def text_of(part, has_diagonal, names, top, separator="\t", end=""):
    gap = 0 if has_diagonal else 1
    lines = [top] if top else []
    for row, values in enumerate(D):
        kept = {"square": values, "lower": values[: row + 1 - gap], "upper": values[row + gap :]}
        if cells := [*names[row : row + 1], *map(str, kept[part])]:
            lines.append(separator.join(cells) + end)
    return "\n".join(lines) + "\n"


PARTS = [("square", True), *product(("lower", "upper"), (True, False))]
NUMBERS = [str(number) for number in np.random.default_rng(1).permutation(900)[:SIZE] + 100]


@pytest.mark.parametrize(("part", "has_diagonal"), PARTS)
@pytest.mark.parametrize("names", [[], NAMES, NUMBERS], ids=["unnamed", "words", "numbers"])
@pytest.mark.parametrize("top", ["nothing", "count", "header"])
def test_every_layout(kpca, part, has_diagonal, names, top):
    header = "\t".join(["", *names] if names else NAMES)
    above = {"nothing": "", "count": f"   {SIZE}", "header": header}[top]
    end = "\t" if top == "count" else ""
    Path("d.txt").write_text(text_of(part, has_diagonal, names, above, end=end))

    assert "--distance precomputed" in error_of(kpca("fit d.txt -o model"))
    assert kpca(f"fit d.txt {FIT}").status == 0
    names_of_columns = NAMES if top == "header" else None
    check_scores(names=names or names_of_columns)


def test_the_fit_speaks_of_samples_and_distances(kpca):
    FRAME.to_csv("d.csv")
    said = kpca(f"fit d.csv {FIT}").out
    assert f"of {SIZE} rows, with" in said and "(precomputed distance)" in said
    assert "correlates with the distance to" in said


def test_phylip_breaks_its_rows_and_pads_its_names(kpca):
    names = [f"E. coli {number}" for number in range(SIZE)]
    rows = (
        name.ljust(10) + "\n ".join(" ".join(map(str, row[n : n + 7])) for n in range(0, SIZE, 7))
        for name, row in zip(names, D, strict=True)
    )
    Path("outfile").write_text(f"   {SIZE}\n" + "\n".join(rows))
    kpca(f"fit outfile {FIT}")
    check_scores(names=names)


def test_plink_names_its_samples_in_a_file_beside(kpca):
    Path("herd.mdist").write_text(text_of("lower", False, [], "", " ", " "))
    Path("herd.mdist.id").write_text("".join(f"farm\t{name}\n" for name in NAMES))
    kpca(f"fit herd.mdist {FIT}")
    check_scores(names=NAMES)
    Path("herd.mdist").write_text("\n".join(Path("herd.mdist").read_text().splitlines()[:-1]))
    assert re.search(r"herd\.mdist\.id.*\b16\b.*\b15\b", error_of(kpca(f"fit herd.mdist {FIT}")))


FRAME = pd.DataFrame(D, NAMES, NAMES)
WRITERS = {
    "d.csv": lambda frame: frame.to_csv("d.csv", sep=";", decimal=",", quoting=1),
    "d.xlsx": lambda frame: frame.to_excel("d.xlsx"),
    "d.parquet": lambda frame: frame.to_parquet("d.parquet"),
    "titled.csv": lambda frame: Path("titled.csv").write_text("UniFrac\n\n" + frame.to_csv()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_columns_are_matched_to_rows_by_name(kpca, name):
    WRITERS[name](FRAME)
    assert "--distance precomputed" in error_of(kpca(f"fit {name} -o model"))
    WRITERS[name](FRAME.iloc[:, ::-1])
    kpca(f"fit {name} {FIT}")
    check_scores(names=NAMES)
    FRAME.iloc[:5, ::-1].to_csv("new.csv")
    kpca("transform model new.csv -o new_scores.csv")
    assert_close(
        abs(pd.read_csv("new_scores.csv", index_col=0).to_numpy()), coordinates(D)[:5], 1e-6
    )


def test_a_triangle_in_a_square_of_empty_cells(kpca):
    FRAME.where(np.tri(SIZE, k=-1) > 0).to_csv("d.csv")
    kpca(f"fit d.csv {FIT} --id-column column_1")
    check_scores(names=NAMES)


def test_missing_distances_cost_the_fewest_samples(kpca):
    gapped = FRAME.copy()
    gapped.iloc[3, [7, 9]] = gapped.iloc[[7, 9], 3] = np.nan
    gapped.to_csv("d.csv")
    said = kpca(f"fit d.csv {FIT}").err
    assert "--missing drop" in said and "mean" not in said
    kpca(f"fit d.csv {FIT} --missing drop")
    kept = np.arange(SIZE) != 3
    scores = pd.read_csv("scores.csv")
    assert "pond3" not in scores["sample"].tolist()
    assert_close(abs(scores.to_numpy()[:, -2:].astype(float)), coordinates(D[kept][:, kept]), 1e-7)


def test_a_short_line_and_a_list_of_pairs_are_named(kpca):
    lines = text_of("lower", False, NAMES, str(SIZE)).splitlines()
    lines[14] = lines[14].rpartition("\t")[0]
    Path("d.txt").write_text("\n".join(lines))
    assert re.search(r"Line 15\b.*\b12\b.*\b13\b", error_of(kpca(f"fit d.txt {FIT}")))

    Path("d.txt").write_text("\n".join(lines[:9]))
    assert re.search(r"d\.txt.*\b16\b.*\b8\b", error_of(kpca(f"fit d.txt {FIT}")))

    FRAME.stack().to_csv("pairs.csv", header=False)
    assert re.search(r"\b256\b.*\b1\b.*--id-column", error_of(kpca(f"fit pairs.csv {FIT}")))


def test_other_square_tables_are_still_features(kpca):
    rng = np.random.default_rng(0)
    flows = rng.random((SIZE, SIZE))
    np.fill_diagonal(flows, 0)
    edges = np.triu(D < 5, 1)
    for table in (flows, (edges | edges.T).astype(float)):
        pd.DataFrame(table, NAMES, NAMES).to_csv("t.csv")
        assert kpca("fit t.csv -o model -k 2 --json").json["n_features"] == SIZE
    np.save("d.npy", D)
    assert "--format npy" in error_of(kpca("fit d.npy -o model -k 2"))
    assert kpca("fit d.npy -o model -k 2 --format npy --json").json["n_features"] == SIZE


def test_zeros_above_the_diagonal_and_a_sample_that_is_excluded(kpca):
    (FRAME * np.tri(SIZE)).to_csv("d.csv")
    kpca(f"fit d.csv {FIT} --exclude pond3")
    kept = np.arange(SIZE) != 3
    check_scores(D[kept][:, kept], [*NAMES[:3], *NAMES[4:]])


@pytest.mark.parametrize(("thousands", "decimal"), [(",", "."), (".", ",")])
def test_long_distances_with_a_thousands_separator(kpca, thousands, decimal):
    metres = (200 * FRAME).round(1)
    marks = str.maketrans(",.", thousands + decimal)
    metres.map(lambda value: f"{value:,}".translate(marks)).to_csv("d.tsv", sep="\t")
    kpca(f"fit d.tsv {FIT}")
    check_scores(metres.to_numpy(), NAMES)
    metres.round().astype(int).map("{:,}".format).to_csv("d.tsv", sep="\t")
    assert "--decimal" in error_of(kpca(f"fit d.tsv {FIT}"))
    kpca(f"fit d.tsv {FIT} --decimal .")
    check_scores(metres.round().to_numpy(), NAMES)
