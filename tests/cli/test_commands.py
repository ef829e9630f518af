import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scalable_kpca.cli.arguments import make_parser

from ..commands import assert_refused
from ..reference import Naive, assert_close, gaussian, score_error


@pytest.fixture(autouse=True)
def data(kpca, X):
    np.save("x.npy", X)


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "scalable_kpca", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--checkpoint" in done.stdout and "argparse" in done.stderr
    assert "numpy" not in done.stderr


@pytest.mark.parametrize(
    "command", "fit transform score calibrate update export tune compare info demo".split()
)
def test_help_is_short_and_starts_with_examples_that_parse(kpca, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    short, whole = (kpca(f"{command} {flag}").out for flag in ("--help", "--help-all"))
    assert len(short.splitlines()) <= 60
    assert "--traceback" in whole and "--traceback" not in short
    _, *examples = short.partition("\n\n")[0].splitlines()
    for example in examples:
        assert make_parser().parse_args(shlex.split(example)[1:]).command == command
    assert examples and set(re.findall(r"--[\w-]+", short)) <= set(re.findall(r"--[\w-]+", whole))


def test_fit_says_what_it_found_then_how_exactly_then_what_it_wrote(kpca, X):
    pd.DataFrame(X, columns=["flow", "heat", "load"]).to_csv("x.csv", index=False)
    line = "fit x.csv -o model -k 12 --scores s.csv"
    found = kpca(f"{line} --json").json
    first, *table, accuracy, outputs = filter(None, kpca(line).out.splitlines())
    assert "12 components" in first and len(table) == 12
    name, share, column = table[1].split()[1:4]
    assert (name, share) == (
        pd.read_csv("s.csv").columns[0],
        f"{found['explained_variance_ratio'][0]:.1%}",
    )
    assert column == next(iter(found["leading_columns"][0]))
    assert f"{found['estimated_error']:.1g}" in accuracy and "s.csv" in outputs


def test_a_column_that_overflows_is_named(kpca, X):
    pd.DataFrame(X * [1, 1e200, 1], columns=["flow", "heat", "load"]).to_csv("x.csv", index=False)
    assert_refused(kpca("fit x.csv -o model"), "heat")


def test_fit_and_info_print_what_was_chosen(kpca, X):
    fitted = kpca("fit x.npy -o model --json").json
    assert (fitted["n_samples"], fitted["n_features"], fitted["solver"]) == (200, 3, "exact")
    assert_close(fitted["eigenvalues"], Naive(X, 10, gamma=1 / X.var(axis=0).sum()).values, 1e-10)
    assert kpca("info model --json").json.items() <= fitted.items()
    assert "rbf" in kpca("info model").out


@pytest.mark.parametrize(
    ("flags", "solver"), [("--landmarks 50", "nystrom"), ("--features 50", "fourier")]
)
def test_a_size_implies_its_solver(kpca, flags, solver):
    fitted = kpca(f"fit x.npy -o model --json {flags}").json
    assert (fitted["solver"], fitted["rank"]) == (solver, 50)


def test_a_dry_run_plans_and_writes_nothing(kpca):
    plan = kpca("fit x.npy -o model --solver exact --dry-run --json").json
    assert plan["solver"] == "exact" and plan["passes"] == 1
    assert plan["memory"] > 8 * 200**2
    assert plan["schedule"]["route"] == "exact" and plan["schedule"]["precision"] == "float64"
    assert re.search(r"(?m)^  rank +50$", kpca("fit x.npy --landmarks 50 --dry-run").out)
    np.save("long.npy", gaussian(20_000))
    dense, small = (
        kpca(f"fit long.npy --dry-run --json --threads 1 {flags}").json["expected_seconds"]
        for flags in ("--solver exact", "--landmarks 50")
    )
    # Reducing the matrix to tridiagonal form takes 4/3 N³ operations, at 5 to 100 GFLOP/s.
    assert 5 < 4 / 3 * 20_000**3 / 1e9 / dense < 100 and small < dense / 30
    assert not Path("model").exists()


def test_standardize_is_suggested_for_uneven_columns(kpca, X):
    np.save("uneven.npy", X * [1, 1000, 1])
    assert "--standardize" in kpca("fit uneven.npy -o model").err
    assert "--standardize" not in kpca("fit x.npy -o model").err


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("fit absent.csv -o m", ["absent.csv"]),
        ("fit x.npy", ["-o MODEL"]),
        ("fit x.npy -o x.npy", ["x.npy", "output"]),
        ("fit x.npy -o absent/m", ["absent/m"]),
        ("fit x.npy -o m --scores absent/s.npy", ["absent/s.npy"]),
        ("fit x.npy -o m --scores s.txt", [".parquet"]),
        ("fit x.npy -o m -k 0", ["-k", "'0'"]),
        ("fit x.npy -o m --solver exact --landmarks 5", ["--solver nystrom"]),
        ("fit x.npy -o m --memory-limit 4", ["--memory-limit", "1MB"]),
        ("fit x.npy -o m --memory-limit 1kB", ["--memory-limit", "1MB"]),
        ("fit x.npy -o m --workers 1 --worker-memory 4", ["--worker-memory", "400MB"]),
        ("fit x.npy -o m --workers 1 --worker-memory lots", ["--worker-memory", "lots"]),
        ("fit x.npy -o m --solver exact -k 99 --memory-limit 1MB", ["--memory-limit", "exact"]),
        ("fit x.npy -o m --scores ./", ["./", "output"]),
        ("fit x.npy -o m --workers 1 --threads 1", ["--workers", "--threads"]),
        ("fit x.npy -o m --cluster lsf", ["bsub"]),
        ("compare x.npy --solvers exact:5", ["--solvers", "exact:5"]),
        ("info x.npy", ["x.npy", "model"]),
        ("info absent", ["absent"]),
    ],
)
def test_a_mistake_gets_a_message_before_any_work(kpca, line, named):
    outcome = kpca(line)
    assert_refused(outcome, *named)
    assert outcome.out == ""
    assert [path.name for path in Path().iterdir()] == ["x.npy"]


def test_the_least_memory_limit_works(kpca):
    assert kpca("fit x.npy -o m --scores s.csv --memory-limit 1MB").status == 0


def test_score(kpca, X):
    kpca("fit x.npy -o model -k 4 --gamma 0.2")
    assert kpca("score model x.npy -o plain.csv --json").json["alarms"] is None
    expected = Naive(X, 4, gamma=0.2).reconstruction_error(X)
    assert_close(pd.read_csv("plain.csv").reconstruction_error, expected, 1e-9)
    np.save("normal.npy", gaussian(999, seed=1))
    assert kpca("score model normal.npy -o s.npy --calibrate normal.npy --json").json["alarms"] == 9


def test_alarms_name_their_column(kpca):
    table = pd.DataFrame(gaussian(400), columns=["flow", "heat", "load"])
    table.to_csv("normal.csv", index=False)
    (0.2 * table[:3]).assign(heat=[0, 9, 0]).to_csv("new.csv", index=False)
    kpca("fit normal.csv -o model --false-alarm-rate 0.02")
    assert kpca("score model new.csv -o s.parquet --json").json["alarms"] == 1
    assert list(pd.read_parquet("s.parquet").top_column) == ["", "heat", ""]


def test_compare(kpca):
    result = kpca("compare x.npy --solvers lanczos,nystrom:30 --report r.html --json").json
    exact, approximate = (run["eigenvalue_error"] for run in result["runs"])
    assert exact < 1e-10 < approximate
    assert "nystrom 30" in Path("r.html").read_text()


@pytest.mark.slow
def test_the_demo_draws_explains_and_suggests_commands_that_run(kpca, X):
    said = kpca("demo -q").out
    assert Path("kpca-demo.png").stat().st_size and len(said.splitlines()) <= 32
    assert "nystrom 300" in said and max(map(len, said.splitlines())) <= 80
    # On the right, the digits run in order from one side to the other.
    panel = [line.partition("|")[2] for line in said.splitlines() if "|" in line]
    digits = [(x, int(mark)) for line in panel for x, mark in enumerate(line) if mark.isdigit()]
    assert abs(np.corrcoef(np.transpose(digits))[0, 1]) > 0.95
    np.savetxt("data.csv", X, delimiter=",")
    commands = [
        line.split(maxsplit=1)[1] for line in said.splitlines() if line.startswith("    kpca ")
    ]
    assert [kpca(command).status for command in commands] == [0]


def test_a_model_is_not_written_over_a_table(kpca, X):
    np.save("x.npy", X)
    assert_refused(kpca("fit x.npy -o scores.csv"), "--scores scores.csv")


def test_columns_matched_by_position_get_a_warning(kpca, X):
    np.savetxt("named.csv", X, delimiter=",", header="a,b,c", comments="")
    np.savetxt("bare.csv", X, delimiter=",")
    kpca("fit named.csv -o model")
    assert re.search("warning: .*a, b, c", kpca("transform model bare.csv -o s.csv").err)
    assert "warning" not in kpca("transform model named.csv -o s.csv").err


def test_score_tol_and_the_errors_that_a_fit_prints(kpca):
    X = gaussian(400)
    np.save("many.npy", np.tile(X, (100, 1)))
    line = "fit many.npy -o model -k 3 --gamma 0.3 --score-tol 1e-3 --scores scores.npy"
    result = kpca(f"{line} --json").json
    assert score_error(np.load("scores.npy")[:400], Naive(X, 3, gamma=0.3).scores) < 1e-3
    assert 0 < result["score_error"] < 1e-3 and result["solver"] == "nystrom"
    assert "score error" in kpca("info model").out


@pytest.mark.parametrize(
    ("flag", "value", "needed"),
    [
        ("--degree", "2", "--kernel poly"),
        ("--nu", "0.5", "--kernel matern"),
        ("--jobs", "4", "--cluster"),
        ("--worker-memory", "2GB", "--workers"),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused(kpca, flag, value, needed):
    assert_refused(kpca(f"fit x.npy -o model {flag} {value}"), flag, needed)
