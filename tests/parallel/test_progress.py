import io
import sys

import numpy as np
import pytest

from scalable_kpca.parallel import progress

from ..reference import gaussian
from ..table import rbf


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch, caplog):
    """Gives the bars and the advice of a fit on a terminal, where so many seconds are long."""

    def run(estimator, long_seconds, stream=Terminal):
        monkeypatch.setattr(progress, "WARM_UP_SECONDS", 0)
        monkeypatch.setattr(progress, "LONG_WAIT_SECONDS", long_seconds)
        monkeypatch.setattr(sys, "stderr", stream())
        estimator.fit(gaussian(3000))
        return sys.stderr.getvalue(), caplog.messages

    return run


def test_a_log_shows_the_time_left_only_when_asked(capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    rbf("block_lanczos").fit(gaussian(3000))
    assert capsys.readouterr() == ("", "")
    rbf("block_lanczos", verbose=True).fit(gaussian(3000))
    assert "00:00 left\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("count", "setting"), [(4, "tol=1e-3"), (50, "variance_tol=1e-2"), (None, "n_components=10")]
)
def test_a_long_default_fit_shows_a_bar_and_a_quicker_setting(count, setting, shown):
    bars, (advice,) = shown(rbf("auto", count), 0)
    assert "%|" in bars and setting in advice


def test_a_chosen_accuracy_is_not_questioned(shown):
    bars, advice = shown(rbf("auto", tol=1e-9), 0)
    assert "%|" in bars and not advice


def test_short_quiet_and_unwatched_fits_show_nothing(shown):
    assert shown(rbf("auto"), 1000) == ("", [])
    assert shown(rbf("auto", verbose=False), 0) == ("", [])
    assert shown(rbf("auto"), 0, io.StringIO) == ("", [])


def test_the_command_names_a_flag(kpca, monkeypatch):
    monkeypatch.setattr(progress, "LONG_WAIT_SECONDS", 0)
    np.save("x.npy", gaussian(600))
    assert "--variance-tol 1e-2" in kpca("fit x.npy -o model -k 50").err
