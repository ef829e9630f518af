"""Comments, directives, word vectors and amounts of money, in the shapes that programs write."""

import bz2
import io
import lzma
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from scalable_kpca import load
from scalable_kpca.io.table import WITH_UNITS

from .refusals import error_of

X = np.random.default_rng(0).normal(size=(30, 3)).round(3)
WORDS = ["!", '"', "#", "%", "@", "the", ",", '"the', "##ing", "nan", *(f"w{n}" for n in range(20))]


def lines(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def labelled(labels, separator=" "):
    return lines(([label, *row] for label, row in zip(labels, X, strict=True)), separator)


def savetxt(**options):
    buffer = io.StringIO()
    np.savetxt(buffer, X, **options)
    return buffer.getvalue()


def each_cell(spell, separator=","):
    return f"a{separator}b{separator}c\n" + lines((map(spell, row) for row in X), separator)


BODY = lines(X)
ABC = ["a", "b", "c"]
GRACE = '# gmx\n@    title "Radius"\n@    xaxis  label "Time (ps)"\n@TYPE xy\n'
LEGENDS = '@ legend 0.78, 0.8\n@ s0 legend "Rg"\n@ s1 legend "Rg X"\n'
PLUMED = "#! FIELDS a b c\n#! SET min_b -pi\n"
# Each case is the content of a file, and the names of its columns if it has any.
SAVED = {
    "a comment of one word fewer": (savetxt(header="simulation output"), None),
    "the same without its space": (savetxt(header="simulation output", comments="#"), None),
    "names in a comment": (savetxt(header="made up\na b c", footer="the end"), ABC),
    "names against the mark": (savetxt(header="a b c", comments="#"), ABC),
    "names with commas": (savetxt(header="t (s), b, c"), ["t (s)", "b", "c"]),
    "names above a rule": (f"# a b c\n# -----\n{BODY}", ABC),
    "MATLAB's comments": (savetxt(header="two words\na b c", comments="% "), ABC),
    "GROMACS": (f"{GRACE}{LEGENDS}{BODY}&\n", ["Time (ps)", "Rg", "Rg X"]),
    "directives as wide as a row": (f'@ title "x"\n@TYPE xy dy\n{BODY}', None),
    "PLUMED, restarted": (PLUMED + lines(X[:9]) + PLUMED + lines(X[9:]), ABC),
    "a row that is commented out": (f"a,b,c\n# 1,2,3\n{lines(X, ',')}", ABC),
    "names that start with a mark": (f"% fat,%water,c\n{lines(X, ',')}", ["% fat", "%water", "c"]),
    "ids that start with a hash": (
        "id,a,b,c\n" + labelled((f"# {n}" for n in range(30)), ","),
        ABC,
    ),
    "GloVe": (labelled(WORDS), None),
    "words and tabs": (labelled(WORDS, "\t"), None),
    "word2vec": ("30 3\n" + labelled(WORDS[::-1]).replace("\n", " \n"), None),
    "node2vec": ("30 3\n" + labelled(7 * np.arange(30) % 31), None),
    "dollars": (each_cell(lambda value: f"-${-value}" if value < 0 else f"${value}"), ABC),
    "euros": (each_cell(lambda value: f"{value} €".replace(".", ","), ";"), ABC),
    "accounts": (each_cell(lambda value: f"$ ({-value})" if value < 0 else f"$ {value} "), ABC),
    "brackets": (each_cell(lambda value: f"({-value})" if value < 0 else value), ABC),
    "per cent": (each_cell(lambda value: f"{value:.1%}"), ABC),
    "quantiles as names": (f"5%,50%,95%\n{lines(X, ',')}", ["5%", "50%", "95%"]),
    "bzip2": (bz2.compress(BODY.encode()), None),
    "xz": (lzma.compress(BODY.encode()), None),
    "zstd": (pa.compress(BODY.encode(), "zstd", asbytes=True), None),
}


@pytest.fixture
def fit(kpca):
    def run(content, flags=""):
        Path("data").write_bytes(content if isinstance(content, bytes) else content.encode())
        return kpca(f"fit data -o model -k 2 --json {flags}")

    return run


@pytest.mark.parametrize("name", SAVED)
def test_the_numbers_and_names_are_those_of_the_clean_table(fit, kpca, name):
    content, names = SAVED[name]
    assert fit(content).json["columns"] == names
    assert load("model").X_fit_ == pytest.approx(X, abs=1e-12)
    assert kpca("transform model data -o s.npy --json").json["n_samples"] == 30


def test_every_word_keeps_its_row(fit):
    fit(labelled(WORDS), "--id-column column_1 --scores s.parquet")
    assert list(pd.read_parquet("s.parquet").column_1) == WORDS


def test_quotes_as_words_far_apart_swallow_no_rows(fit):
    rows = [[f"w{n}", n % 7, n % 5, n % 3] for n in range(20_000)]
    rows[15_000][0] = '"'
    rows[15_020][0] = '"a'
    assert fit(lines(rows, "\t"), "--kernel linear").json["n_samples"] == 20_000


def test_fewer_vectors_than_were_declared_get_a_warning(fit):
    outcome = fit("500 3\n" + labelled(WORDS))
    assert outcome.status == 0
    assert re.search(r"warning:.*\b500\b.*\b30\b", outcome.err)


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["$1.5"] * 29 + ["€2.5"], r"line 31 of data.*'p'.*'€2\.5'.*\$"),
        (["3.1%"] * 29 + ["4.2"], r"line 31 of data.*'p'.*'4\.2'.*%"),
        (["12.5 kg"] * 29 + ["300 g"], WITH_UNITS),
        (["USD 12.50"] * 30, WITH_UNITS),
        (["1.2K", "3.4M"] * 15, WITH_UNITS),
    ],
)
def test_amounts_that_cannot_be_compared_are_not_left_out_unasked(fit, cells, named):
    content = "p,a,b,c\n" + labelled(cells, ",")
    assert re.search(f"{named}.*--exclude", error_of(fit(content)))
    assert fit(content, "--exclude p").json["columns"] == ABC


@pytest.mark.parametrize("cell", ["12A", "2nd", "v1.2", "E11.9", "7.jpg", "10:30"])
def test_codes_are_still_text(fit, cell):
    assert fit("p,a,b,c\n" + labelled([cell] * 30, ",")).json["columns"] == ABC


@pytest.mark.parametrize(
    ("encoding", "header"), [("gbk", "温度,压力,流量"), ("cp1251", "длина,масса,глубина")]
)
def test_a_doubtful_encoding_is_named(fit, encoding, header):
    content = f"{header}\n{lines(X, ',')}".encode(encoding)
    assert re.search("(cp1252|latin_1).*--encoding", fit(content).err)
    told = fit(content, f"--encoding {encoding}")
    assert told.json["columns"] == header.split(",") and "--encoding" not in told.err


def test_a_windows_letter_far_down_decides_the_encoding(fit):
    rows = "".join(f"s{n},{n % 7},{n % 5}\n" for n in range(40_000))
    fit(
        f"id,a,b\n{rows}José,1,2\n".encode("cp1252"),
        "--kernel linear --id-column id --scores s.csv",
    )
    assert pd.read_csv("s.csv").id.iloc[-1] == "José"


@pytest.mark.parametrize(
    "top",
    [
        "simulation output\n",
        "Run 7 of 9\n\na b c\nkg m s\n",
        "a b c\nkg m s\nraw\n",
        "a b c\nkg m s\nu v w\n",
    ],
)
def test_every_flag_that_is_offered_gives_the_rows(fit, top):
    refused = fit(top + BODY)
    offered = re.findall(r"(--[^.]*)\.", refused.err)
    assert refused.status == 2 and offered

    results = [fit(top + BODY, flags).json for flags in offered]
    shapes = {(result["n_samples"], result["n_features"]) for result in results}
    assert (30, 3) in shapes and shapes <= {(30, 3), (30, 2)}


@pytest.mark.parametrize("row", [3, 26])
@pytest.mark.parametrize("cells", [[1, 2, "oops"], [1, 2, 3, 4], ["a remark"]])
def test_no_flag_is_offered_that_would_drop_good_rows(fit, row, cells):
    refused = fit("a,b,c\n" + lines([*X[:row], cells, *X[row:]], ","))
    assert refused.status == 2 and not re.search("--header-rows|--skip-", refused.err)


def test_names_in_a_comment_count_as_a_row_of_the_header(fit):
    totals = abs(X).sum(axis=0).round(3)
    content = "# a b c\n" + lines([totals, *abs(X)])
    assert "--header-rows 2" in fit(content).err
    assert [fit(content, f"--header-rows {n}").json["n_samples"] for n in (1, 2)] == [31, 30]
