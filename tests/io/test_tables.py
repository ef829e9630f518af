"""A table as people save it gives the numbers of a clean one, or a message with the remedy."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from xopen import xopen

from scalable_kpca import load

from .refusals import error_of

VALUES = np.array([[1234.5, -0.25, 3], [0.5, 20.75, 41], [-7.125, 1e6, 5], [12, 0.001, -6]])
CLEAN = "a,b,é\n1234.5,-0.25,3\n0.5,20.75,41\n-7.125,1000000,5\n12,0.001,-6\n"
HEADER, *ROWS = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(change, text=CLEAN):
    return "".join(f"{change(line)}\n" for line in text.splitlines())


def numbered(header):
    return "\n".join([header, *(f"{n},{row}" for n, row in enumerate(ROWS))])


QUOTED = each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(",")))
SAVED = {
    "clean": CLEAN,
    **{f"separator {each!r}": CLEAN.replace(",", each) for each in (";", "\t", "|", " ", " , ")},
    "aligned": each_line(lambda line: "".join(cell.rjust(10) for cell in line.split(","))),
    "decimal commas": EUROPEAN,
    "quoted": QUOTED,
    "quoted after spaces": QUOTED.replace(",", ", "),
    "quoted decimal commas": QUOTED.replace(".", ","),
    "thousands": QUOTED.replace("1234", "1,234").replace("1000000", "1,000,000"),
    "thousands in points": EUROPEAN.replace("1234", "1.234").replace("1000000", "1.000.000"),
    "thousands in spaces": EUROPEAN.replace("1234", "1\u00a0234").replace("1000000", "1 000 000"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "a Windows byte far down": f"{CLEAN}{'#' * 250_000}\n# 20 °C\n".encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(EUROPEAN.encode("utf-16")),
    "titles": f'Sales, 2024\n# a "comment\n\n{CLEAN}# the end\n',
    "sep line": f"sep=;\n{EUROPEAN}",
    "numpy header": f"# {CLEAN}",
    "blank rows": CLEAN.replace("\n", "\n\n") + ",,\n,,\n",
    "trailing separator": each_line(lambda line: f"{line},"),
    "empty column": each_line(lambda line: line.replace(",", ",,", 1)),
    "R row names": numbered(HEADER).replace(",", " "),
    "unnamed index": numbered(f",{HEADER}"),
    "text and dates": f"{HEADER},day,name\n"
    + each_line(lambda row: f'{row},2024-01-31,"x,\ny"', "\n".join(ROWS)),
}


@pytest.fixture
def fit(kpca):
    def run(content, flags="", name="data.CSV"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return kpca(f"fit {name} -o model -k 2 --kernel linear --json {flags}")

    return run


@pytest.mark.parametrize("name", SAVED)
def test_the_numbers_are_those_of_the_clean_file(fit, name):
    assert fit(SAVED[name]).json["columns"] == ["a", "b", "é"]
    assert (load("model").X_fit_ == VALUES).all()


@pytest.mark.parametrize(
    ("header", "names"), [("", None), ("1990,2000,2005\n", ["1990", "2000", "2005"])]
)
def test_no_header_and_a_header_of_years(fit, header, names):
    assert fit(header + "\n".join(ROWS)).json["columns"] == names
    assert (load("model").X_fit_ == VALUES).all()


@pytest.mark.parametrize(("header", "names"), [("a,b\n", "a,b"), ("", "column_1,column_2")])
def test_a_table_of_words_alone(fit, kpca, header, names):
    assert fit(f"{header}x,u\ny,u\nx,v\nz,w\n", f"--categorical {names}").json["n_samples"] == 4
    assert kpca("transform model data.CSV -o s.csv --json").json["n_samples"] == 4


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_units_are_not_garbled(fit, encoding):
    names = ["°C", "µm ±½", "€ “net”"]
    assert fit("\n".join([",".join(names), *ROWS]).encode(encoding)).json["columns"] == names


def test_a_workbook(kpca):
    pd.DataFrame(VALUES, columns=[*"abc"]).to_excel("book.xlsx", startrow=2)
    assert kpca("fit book.xlsx -o model --kernel linear --json").json["columns"] == [*"abc"]
    assert (load("model").X_fit_ == VALUES).all()


@pytest.mark.parametrize(
    ("content", "flags", "first_row"),
    [
        ("a;b\n1,234;5\n2,345;6\n", "--decimal ,", [1.234, 5]),
        ("a;b\n1.234;5\n2.345;6\n", "--decimal ,", [1234, 5]),
        ("1,2,3\n0.5,7,1\n4,0.1,2\n", "--no-header", [1, 2, 3]),
        ("1,2,3\n0.5,7,1\n4,0.1,2\n", "--header", [0.5, 7, 1]),
        ("a,b\nkg,m\n1,2\n3,5\n", "--skip-rows 1", [1, 2]),
        ("a,b\n1,2\n3,5\n".encode("utf-16-le"), "--encoding utf-16-le", [1, 2]),
        ("a:b\n1:2\n3:5\n", "--separator :", [1, 2]),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(fit, content, flags, first_row):
    assert flags.split()[0] in error_of(fit(content))
    assert fit(content, flags).status == 0
    assert list(load("model").X_fit_[0]) == first_row


def test_notes_say_what_was_used_and_what_was_left_out(fit):
    rows = (f"{n},x,{n * n % 7},{n % 3}\n" for n in range(1, 20))
    notes = fit("id,label,u,v\n" + "".join(rows)).err
    assert "Using 2 columns: u, v." in notes and "Left out (text or dates): label." in notes


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("3,oops", r"line 100002\b.*'b'.*'oops'"),
        ("3,4,5", r"line 100002\b.*\b3\b.*\b2\b.*--separator"),
        ("3,inf", r"\binf.*line 100002\b.*'b'"),
    ],
)
def test_a_fault_far_down_is_located(fit, line, named):
    outcome = fit("a,b\n" + "1.5,2\n2,3\n" * 50_000 + f"{line}\n4,5\n", "--memory-limit 4MB")
    assert re.search(named, error_of(outcome))


@pytest.mark.parametrize("n_above", [4, 100_000])
@pytest.mark.parametrize(("before", "n_bytes"), [("", 100), ("3,4", 1), ("", 5_000_000)])
def test_nul_bytes_are_named_and_located(fit, n_above, before, n_bytes):
    outcome = fit("a,b\n" + "1.5,2\n2,3\n" * (n_above // 2) + before + "\0" * n_bytes)
    assert re.search(rf"NUL.*line {n_above + 2}\b", error_of(outcome))


def test_line_breaks_in_quotes_survive_being_cut_into_blocks(fit):
    rows = "".join(f'{n % 7},"one\n9,9\n""two""",{n % 5}\n' for n in range(35_000))
    assert fit(f"a,note,b\n{rows}", "--memory-limit 4MB").json["n_samples"] == 35_000


@pytest.mark.parametrize(
    "spelling", ["", "NA", "NaN", "null", "?", "#N/A", "***", " NA ", "-200.0"]
)
def test_missing_values(fit, spelling):
    content = f"a,b\n1,2\n{spelling},3\n4,{spelling}\n5,7\n0,1\n"
    refused = fit(content, "--na-values=-200")
    assert re.search(r"\b2\b.*\b5\b.*line 3 of data\.CSV.*'a'.*--missing", error_of(refused))
    assert fit(content, "--na-values=-200 --missing drop --scores s.csv").json["dropped_rows"] == 2
    assert list(pd.read_csv("s.csv").input_row) == [0, 3, 4]


def test_transform_matches_columns_by_name(fit, kpca):
    fit(CLEAN)
    assert kpca("transform model data.CSV -o expected.npy").status == 0
    pd.DataFrame(VALUES[:, ::-1], columns=[" É", "B ", "a"]).assign(z=1).to_csv("other.csv")
    assert kpca("transform model other.csv -o found.npy").status == 0
    assert np.load("found.npy") == pytest.approx(np.load("expected.npy"))
    Path("other.csv").write_text("a,é\n1,2\n")
    assert re.search(r"\bb\b.*a, é", error_of(kpca("transform model other.csv -o found.npy")))


def test_text_that_is_written_stays_text_in_a_spreadsheet(fit):
    fit("id,a\n=1+1,1\n@x,2\n-5,4\n007,8\n", "--id-column id --scores s.csv")
    assert list(pd.read_csv("s.csv", dtype=str).id) == ["'=1+1", "'@x", "-5", "007"]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        # A file without rows has nothing to name, so only words tell these errors apart.
        (lambda: "", "no rows"),
        (lambda: "a,b\n", "no rows.*header"),
        (lambda: "A title\na;b;c", "no rows.*header"),
        (lambda: bytes(range(256)), r"NUL.*line 1\b.*--format"),
        (lambda: "a,b\nx,y\nz,w\n", "a, b.*--categorical"),
        (lambda: "1" * 5_000_000, "4 MB"),
        (lambda: "1," * 200_000, "200,001.*100,000"),
        (lambda: gzip.compress(CLEAN.encode())[:-20], r"data\.CSV.*--format"),
    ],
)
def test_refusals(fit, content, named):
    assert re.search(named, error_of(fit(content())))


def test_a_row_of_totals_gets_a_warning(kpca):
    rows = "name,a,b\nw,1.5,20\nx,2.5,31\ny,1.0,27\nz,2.0,22\n"
    Path("t.csv").write_text(rows)
    assert "--skip-footer" not in kpca("fit t.csv -o model -k 2").err
    Path("t.csv").write_text(rows + "Total,7.0,100\n")
    notes = kpca("fit t.csv -o model -k 2").err
    assert "'Total,7.0,100'" in notes and "--skip-footer 0" in notes


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz", "zst"])
def test_compression_is_told_by_content_and_damage_is_named(kpca, kind):
    rows = np.random.default_rng(0).normal(size=(400, 3))
    with xopen(f"t.csv.{kind}", "wt", threads=0) as file:
        np.savetxt(file, rows, delimiter=",")
    packed = Path(f"t.csv.{kind}").read_bytes()
    Path("misnamed.csv.gz").write_bytes(packed)
    np.savetxt(f"plain.{kind}.csv", rows, delimiter=",")
    Path(f"plain.{kind}.csv").rename(f"plain.csv.{kind}")
    for name in ("misnamed.csv.gz", f"plain.csv.{kind}"):
        assert kpca(f"fit {name} -o model -k 1 --json").json["n_samples"] == 400
    for damaged in (packed[:-200], packed[:20] + bytes(40) + packed[60:]):
        Path("spoilt").write_bytes(damaged)
        assert re.search("spoilt.*--format", error_of(kpca("fit spoilt -o model -k 1")))
