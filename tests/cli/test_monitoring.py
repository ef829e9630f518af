from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from scalable_kpca import load

from ..commands import assert_refused
from ..reference import gaussian

FAULTS = {"heat": range(40, 70), "$load$": range(120, 130)}


@pytest.fixture
def logs(kpca):
    """A normal log, and a quiet one with two faults. Returns the second."""
    table = pd.DataFrame(gaussian(600), columns=["flow", "heat", "$load$"])
    table[400:] *= 0.2
    table["when"] = pd.date_range("2025-01-01", periods=600, freq="h").astype(str)
    new = table[400:].reset_index(drop=True)
    for name, rows in FAULTS.items():
        new.loc[rows, name] += 9
    new.loc[50:53, "heat"] = 0
    table[:400].to_csv("normal.csv", index=False)
    new.to_csv("new.csv", index=False)
    return new


@pytest.mark.parametrize("statistic", ["combined", "reconstruction", "t2"])
def test_the_written_statistic_decides_and_episodes_say_when_and_why(kpca, logs, statistic):
    kpca(
        f"fit normal.csv -o m -k 5 --id-column when --false-alarm-rate 0.02 --statistic {statistic}"
    )
    result = kpca("score m new.csv -o s.csv --json").json
    written = pd.read_csv("s.csv")
    assert_allclose(written.statistic, -load("m").score_samples(logs), 1e-9)
    assert (written.alarm == (written.statistic > result["alarm_threshold"])).all()
    assert (result["statistic"], result["alarms"], result["n_episodes"]) == (statistic, 36, 2)
    for episode, (name, rows) in zip(result["episodes"], FAULTS.items(), strict=True):
        assert (episode["first_row"], episode["rows"]) == (rows[0], len(rows))
        assert (episode["first_id"], episode["last_id"]) == tuple(logs.when[[rows[0], rows[-1]]])
        assert next(iter(episode["columns"])) == name


def test_a_time_column_is_found_without_a_flag_and_printed(kpca, logs):
    logs.rename(columns={"when": "Date"}).to_csv("new.csv", index=False)
    kpca("fit normal.csv -o m --false-alarm-rate 0.02")
    assert load("m").estimator_.n_components == 100
    said = kpca("score m new.csv -o s.npy --plot chart.svg").out
    (line,) = (line for line in said.splitlines() if line.startswith(logs.when[40]))
    assert logs.when[69] in line and "heat" in line
    assert np.load("s.npy").shape == (200, 4) and logs.when[0] in Path("chart.svg").read_text()


def test_episodes_name_the_rows_of_the_input_if_some_are_dropped(kpca, logs):
    logs.loc[:6, "flow"] = np.nan
    logs.drop(columns="when").to_csv("new.csv", index=False)
    kpca("fit normal.csv -o m -k 5 --false-alarm-rate 0.02")
    episodes = kpca("score m new.csv -o s.csv --missing drop --json").json["episodes"]
    assert [each["first_id"] for each in episodes] == ["40", "120"]


def test_calibrate_keeps_or_changes_the_statistic(kpca, logs):
    kpca("fit normal.csv -o m")
    found = [
        kpca(f"calibrate m normal.csv -o m --json {flag}").json["statistic"]
        for flag in ("", "--statistic t2", "")
    ]
    assert found == ["combined", "t2", "t2"]
    assert_refused(kpca("score m new.csv -o s.csv --statistic combined"), "--calibrate")
    assert_refused(kpca("fit normal.csv -o m --statistic t2"), "--false-alarm-rate")


def test_calibrating_on_the_training_rows_gets_a_warning(kpca, logs):
    pd.read_csv("normal.csv").assign(flow=gaussian(400, seed=1)[:, 0]).to_csv("b.csv", index=False)
    kpca("fit normal.csv -o m")
    assert "warning" in kpca("calibrate m normal.csv -o c").err
    assert "warning" not in kpca("calibrate m b.csv -o c").err
    for seen in ("normal.csv", "b.csv"):
        assert "training rows" in kpca(f"update m b.csv -o u --calibrate {seen}").err
