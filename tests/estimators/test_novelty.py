import dask.array as da
import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from scalable_kpca import AccuracyWarning, NoveltyDetector
from scalable_kpca.solvers import Nystrom

from ..reference import Naive, assert_close, gaussian
from ..table import every_solver, rbf


@every_solver
def test_reconstruction_error(solver, X):
    fitted, new = rbf(Nystrom(len(X)) if solver == "nystrom" else solver, 3).fit(X), X[:40] + 0.5
    expected = Naive(X, 3).reconstruction_error(new)
    assert_close(fitted.reconstruction_error(new), expected, 0.2 if solver == "fourier" else 1e-7)
    lazy = fitted.reconstruction_error(da.from_array(new, 17))
    assert_close(lazy.compute(), fitted.reconstruction_error(new), 1e-12)


def test_nystrom_counts_what_lies_outside_its_landmarks(X):
    far = X[:5] + 40
    found = rbf(Nystrom(60)).fit(X).reconstruction_error(far)
    assert_close(found, Naive(X, 4).reconstruction_error(far), 1e-2)


def test_hotelling_t2(X):
    detector, truth = NoveltyDetector(rbf("exact"), calibration_fraction=0).fit(X), Naive(X, 4)
    expected = (truth.transform(X + 1) ** 2 / truth.scores.var(axis=0)).sum(axis=1)
    assert_close(detector.hotelling_t2(X + 1), expected, 1e-9)


@pytest.mark.parametrize("statistic", ["reconstruction", "t2"])
def test_fresh_rows_raise_alarms_at_the_rate_asked_for_even_if_the_model_overfits(statistic):
    detector = NoveltyDetector(rbf("exact", 40), 0.05, statistic=statistic, random_state=0)
    alarms = [
        detector.fit(gaussian(100, 8, seed)).predict(gaussian(500, 8, seed + 100)) == -1
        for seed in range(60)
    ]
    assert np.mean(alarms) == pytest.approx(0.05, abs=0.013)


def test_calibrating_on_a_given_set(X):
    detector = NoveltyDetector(rbf("nystrom"), 0.1, calibration_fraction=0).fit(X)
    with pytest.raises(NotFittedError, match="calibrate"):
        detector.predict(X)
    drifted = da.from_array(1.5 * gaussian(999, seed=1), 300)
    assert (detector.calibrate(drifted).predict(drifted) == -1).sum().compute() == 99
    with pytest.warns(AccuracyWarning, match="at least 10"):
        detector.calibrate(X[:5])


@every_solver
def test_the_faulty_column_is_named(solver):
    detector = NoveltyDetector(rbf(solver, 8, gamma=0.05), random_state=0).fit(gaussian(500, 6))
    faulty = 0.5 * gaussian(6, 6, seed=1) + 8 * np.eye(6)
    assert (detector.predict(faulty) == -1).all()
    assert list(detector.contributions(faulty).argmax(axis=1)) == [*range(6)]


def test_a_limit_that_is_only_rounding_error_gets_a_warning():
    with pytest.warns(AccuracyWarning, match="rounding error"):
        NoveltyDetector(rbf("exact", 3, kernel="linear")).fit(gaussian(600))
    NoveltyDetector(rbf("exact", 3, kernel="linear"), statistic="t2").fit(gaussian(600))


@pytest.mark.parametrize("jump", [3, 30, 3000])
@pytest.mark.parametrize("statistic", ["reconstruction", "t2"])
@pytest.mark.parametrize("gamma", [0.02, 0.5])
def test_the_sensor_that_jumps_is_named_however_far_it_jumps(jump, statistic, gamma):
    sensors = gaussian(1008, 2) @ gaussian(2, 8, seed=1)
    sensors += 0.1 * sensors.std(axis=0) * gaussian(1008, 8, seed=2)
    estimator = rbf("auto", 8, gamma=gamma, standardize=True)
    detector = NoveltyDetector(estimator, statistic=statistic, random_state=0).fit(sensors[8:])
    faulty = sensors[:8] + np.diag(jump * sensors.std(axis=0) * np.sign(sensors[:8].diagonal()))
    assert list(detector.contributions(faulty).argmax(axis=1)) == [*range(8)]
