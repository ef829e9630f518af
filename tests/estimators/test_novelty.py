import pickle

import dask.array as da
import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.exceptions import NotFittedError

from scalable_kpca import AccuracyWarning, NoveltyDetector, load
from scalable_kpca.kernels import RBF
from scalable_kpca.solvers import Nystrom

from ..reference import Naive, assert_close, gaussian
from ..table import every_solver, rbf


@every_solver
def test_reconstruction_error(solver, X):
    fitted = rbf(Nystrom(len(X)) if solver == "nystrom" else solver, 3).fit(X)
    new = X[:40] + 0.5
    expected = Naive(X, 3).reconstruction_error(new)
    assert_close(fitted.reconstruction_error(new), expected, 0.2 if solver == "fourier" else 1e-7)
    lazy = fitted.reconstruction_error(da.from_array(new, 17))
    assert_close(lazy.compute(), fitted.reconstruction_error(new), 1e-12)


def test_nystrom_counts_what_lies_outside_its_landmarks(X):
    far = X[:5] + 40
    found = rbf(Nystrom(60)).fit(X).reconstruction_error(far)
    assert_close(found, Naive(X, 4).reconstruction_error(far), 1e-2)


def test_hotelling_t2(X):
    detector = NoveltyDetector(rbf("exact"), calibration_fraction=0).fit(X)
    truth = Naive(X, 4)
    expected = (truth.transform(X + 1) ** 2 / truth.scores.var(axis=0)).sum(axis=1)
    assert_close(detector.hotelling_t2(X + 1), expected, 1e-9)


@pytest.mark.parametrize("statistic", ["combined", "reconstruction", "t2"])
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
    with pytest.warns(AccuracyWarning, match=r"\b10 rows"):
        detector.calibrate(X[:5])


@every_solver
def test_the_faulty_column_is_named(solver):
    detector = NoveltyDetector(rbf(solver, 8, gamma=0.05), random_state=0).fit(gaussian(500, 6))
    faulty = 0.5 * gaussian(6, 6, seed=1) + 8 * np.eye(6)
    assert (detector.predict(faulty) == -1).all()
    assert list(detector.contributions(faulty).argmax(axis=1)) == [*range(6)]


def test_rounding_error_is_no_alarm_where_the_components_describe_rows_exactly():
    plane = gaussian(3000, 2) @ gaussian(2, 3, seed=1)
    detector = NoveltyDetector(rbf("exact", 2, kernel="linear"), statistic="reconstruction")
    detector.fit(plane[:600])
    assert (detector.predict(plane[600:]) == 1).all()
    assert (detector.predict(plane[600:] + 1e-3) == -1).all()


@pytest.mark.parametrize("jump", [3, 30, 3000])
@pytest.mark.parametrize("statistic", ["combined", "reconstruction", "t2"])
@pytest.mark.parametrize("gamma", [0.02, 0.5])
def test_the_sensor_that_jumps_is_named_however_far_it_jumps(jump, statistic, gamma):
    sensors = gaussian(1008, 2) @ gaussian(2, 8, seed=1)
    sensors += 0.1 * sensors.std(axis=0) * gaussian(1008, 8, seed=2)
    estimator = rbf("auto", 8, gamma=gamma, standardize=True)
    detector = NoveltyDetector(estimator, statistic=statistic, random_state=0).fit(sensors[8:])
    faulty = sensors[:8] + np.diag(jump * sensors.std(axis=0) * np.sign(sensors[:8].diagonal()))
    assert list(detector.contributions(faulty).argmax(axis=1)) == [*range(8)]


def autocorrelated(seed, n_rows=5000):
    return lfilter([1], [1, -0.95], gaussian(n_rows + 200, 10, seed), axis=0)[200:]


def slow_with_noise(seed):
    slow = autocorrelated(seed)
    slow[:, 4:] = 0
    return slow + 2 * gaussian(5000, 10, seed + 9)


def sorted_by_class(seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.sort(rng.integers(8, size=800)), rng.integers(8, size=4200)]
    centres = 3 * rng.normal(size=(8, 6))
    spreads = 1 + labels[:, None] / 8
    return centres[labels] + spreads * gaussian(5000, 6, seed)


def heavy_tailed(seed):
    return np.random.default_rng(seed).standard_t(2, (5000, 40))


def rare_levels(seed):
    draws = np.random.default_rng(seed).random((5000, 100))
    return (draws < np.geomspace(1e-4, 0.3, 100)).astype(float)


@pytest.mark.parametrize(
    "source", [autocorrelated, slow_with_noise, sorted_by_class, heavy_tailed, rare_levels]
)
def test_the_default_keeps_its_rate(source):
    alarms = [
        NoveltyDetector(random_state=seed).fit(rows[:800]).predict(rows[800:]) == -1
        for seed, rows in enumerate(map(source, range(6)))
    ]
    assert 0.003 < np.mean(alarms) < 0.02


@pytest.mark.parametrize("statistic", ["combined", "reconstruction", "t2"])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_a_gross_fault_is_always_an_alarm(statistic, kernel, tmp_path):
    rng = np.random.default_rng(0)
    X = np.c_[gaussian(1200) * [1, 1, 1e-6], np.full(1200, 0.02), rng.standard_cauchy(1200)]
    estimator = rbf("auto", 2, kernel=kernel, gamma=0.1)
    NoveltyDetector(estimator, statistic=statistic, random_state=0).fit(X).save(tmp_path / "m")
    faults = {2: 2e-5, 3: 0.001, 4: 1e8, 0: 1e200}
    faulty = np.tile(np.median(X, axis=0), (len(faults), 1))
    for row, (column, size) in enumerate(faults.items()):
        faulty[row, column] += size
    detector = load(tmp_path / "m")
    assert list(detector.predict(np.vstack([faulty, np.median(X, axis=0)]))) == [-1] * 4 + [1]
    assert list(detector.contributions(faulty).argmax(axis=1)) == [*faults]


@pytest.mark.parametrize("seed", range(4))
def test_no_outlier_or_offset_or_switch_widens_a_fence(seed):
    X = np.c_[gaussian(4000) * [1, 1e-3, 1e-3] + [0, 0, 1e7], np.arange(4000) % 3 == 0]
    X[::1000, 0] += 300
    detector = NoveltyDetector(rbf("auto", 2), statistic="t2", random_state=seed).fit(X)
    assert (detector.predict(np.median(X, axis=0) + np.diag([0, 0.02, 0.02, 6])[1:]) == -1).all()


def test_rows_that_sit_on_the_limit_are_no_alarms_in_any_batch():
    X = np.eye(12)[np.random.default_rng(0).integers(12, size=900)]
    detector = NoveltyDetector(rbf("exact"), random_state=0).fit(X)
    assert (detector.predict(X) == 1).all() and all(detector.predict([x]) == 1 for x in X[:50])


@pytest.mark.parametrize(
    "change",
    [
        lambda detector: detector.set_params(statistic="t2"),
        lambda detector: detector.set_params(false_alarm_rate=0.2),
        lambda detector: detector.estimator_.fit(3 * gaussian()),
    ],
)
def test_a_limit_holds_only_for_what_it_was_set_for(change, X, tmp_path):
    detector = NoveltyDetector(rbf("exact"), 0.1).fit(X)
    change(detector)
    detector = pickle.loads(pickle.dumps(detector))
    for use, argument in ((detector.predict, X), (detector.save, tmp_path / "m")):
        with pytest.raises(NotFittedError, match="calibrate"):
            use(argument)
    new = gaussian(999, seed=1)
    rate = np.mean(detector.calibrate(new).predict(new) == -1)
    assert rate == pytest.approx(detector.false_alarm_rate, abs=0.002)


def test_a_pickled_detector_keeps_the_keys_of_earlier_releases(X):
    state = NoveltyDetector(rbf("exact"), 0.1).fit(X).__getstate__()
    private = {key for key in state if key.startswith("_")}
    assert private == {
        "_covariance",
        "_limit",
        "_source",
        "_source_settings",
        "_source_eigenvalues",
    }


def test_contributions_are_shares_of_the_columns_that_the_kernel_sees():
    estimator = rbf("exact", kernel=RBF(columns=[0]) + 2 * RBF(columns=[1]))
    detector = NoveltyDetector(estimator, random_state=0).fit(gaussian(500))
    rows = np.array([[0, 0, 1e6], [9, 0, 1e6], [0.3, -0.2, 0]])
    shares = detector.contributions(rows)
    assert list(detector.predict(rows)) == [1, -1, 1] and shares[1, 0] > 0.95
    assert shares.min() == 0 == shares[:, 2].max() and shares.sum(axis=1) == pytest.approx(1)


def test_a_wide_row_is_explained_with_a_fixed_number_of_evaluations():
    counted = []

    class Counting(RBF):
        def __call__(self, X, Y):
            counted.append(len(X))
            return super().__call__(X, Y)

    X = gaussian(301, 2) @ gaussian(2, 900, seed=1) + 0.1 * gaussian(301, 900, seed=2)
    detector = NoveltyDetector(rbf("exact", kernel=Counting()), 0.05, random_state=0).fit(X[1:])
    X[0, 700] = -1.5 * X[1:, 700].std() * np.sign(X[0, 700])
    counted.clear()
    assert detector.contributions(X[:1]).argmax() == 700 and sum(counted) < 300
