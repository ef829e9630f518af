"""The default detector beside the textbook's, each at the same measured rate of false alarms."""

import numpy as np
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scalable_kpca import NoveltyDetector

from .publish import table

RATE = 0.01
# The table shows the faults on which the detectors differ by more than this.
NOTABLE_DIFFERENCE = 0.2
SEEDS = range(10)
# Each faulty run of Tennessee Eastman is normal up to this row.
FAULT_START = 160


def _flagged(statistic, normal, novel):
    """The share of novel rows above the limit that 1% of the normal rows pass."""
    return np.mean(statistic(novel) > np.quantile(statistic(normal), 1 - RATE))


def _statistic_of(detector):
    return lambda X: -detector.score_samples(X)


def _mahalanobis(training):
    scaler = StandardScaler().fit(training)
    covariance = EmpiricalCovariance().fit(scaler.transform(training))
    return lambda X: covariance.mahalanobis(scaler.transform(X))


def _linear_pca(training, normal):
    """An alarm from Q or from T², with 90% of the variance, at limits of equal rank."""
    pipeline = make_pipeline(StandardScaler(), PCA(0.9)).fit(training)
    scaler, pca = pipeline

    def both(X):
        scores = pipeline.transform(X)
        errors = ((scaler.transform(X) - pca.inverse_transform(scores)) ** 2).sum(axis=1)
        return np.column_stack([errors, (scores**2 / pca.explained_variance_).sum(axis=1)])

    limits = np.quantile(both(normal), 1 - RATE / 2, axis=0)
    return lambda X: (both(X) / limits).max(axis=1)


def _runs(tep):
    """The training run, a normal run, and the rows of each faulty run after its fault began."""
    runs = tep["test"].astype(float)
    return tep["train"].astype(float), runs[0], runs[1:, FAULT_START:]


def faults(tep):
    training, normal, faulty = _runs(tep)
    detector = NoveltyDetector(random_state=0).fit(training).calibrate(normal)
    statistics = {
        "the default": _statistic_of(detector),
        "its reconstruction error alone": detector.estimator_.reconstruction_error,
        "Mahalanobis distance": _mahalanobis(training),
        "linear PCA": _linear_pca(training, normal),
    }
    shares = np.array(
        [[_flagged(each, normal, run) for each in statistics.values()] for run in faulty]
    )
    rows = [
        [number, *(f"{x:.0%}" for x in row)]
        for number, row in enumerate(shares, start=1)
        if np.ptp(row) > NOTABLE_DIFFERENCE
    ]
    rows.append([f"all {len(shares)}", *(f"{x:.1%}" for x in shares.mean(axis=0))])
    return table(["fault", *statistics], rows)


def limits(tep):
    training, normal, faulty = _runs(tep)
    before_faults = np.vstack(tep["test"][1:, :FAULT_START]).astype(float)
    calibration_rows = {
        "the training rows themselves": training,
        "held-out blocks of the training run (`fit`)": None,
        "the normal rows of the other runs (`calibrate`)": before_faults,
    }
    rows = []
    for label, X in calibration_rows.items():
        detector = NoveltyDetector(random_state=0).fit(training)
        if X is not None:
            detector.calibrate(X)
        alarms = (detector.predict(Y) < 0 for Y in (normal, np.vstack(faulty)))
        rows.append([label, *(f"{each.mean():.1%}" for each in alarms)])
    return table(["1% limit set on", "false alarms", "faulty rows flagged"], rows)


def _cases(usps, cancer, rng):
    """For each data set, its normal rows and its novel ones."""

    def ring(radii):
        angles = rng.uniform(0, 2 * np.pi, len(radii))
        return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])

    digits = np.vstack([usps["X_train"], usps["X_test"]]).astype(float)
    is_zero = np.append(usps["y_train"], usps["y_test"]) == 0
    tumours = cancer["X"].astype(float)
    return {
        "a ring; points inside it": (
            ring(rng.normal(1, 0.05, 2000)),
            ring(rng.uniform(0, 0.8, 1000)),
        ),
        "benign breast tumours; malignant ones": (
            tumours[cancer["y"] == 0],
            tumours[cancer["y"] > 0],
        ),
        "USPS zeros; other digits": (digits[is_zero], digits[~is_zero]),
    }


def novelty(usps, cancer):
    shares = {}
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        for label, (rows, novel) in _cases(usps, cancer, rng).items():
            training, normal = np.array_split(rng.permutation(rows), 2)
            detector = NoveltyDetector(calibration_fraction=0, random_state=seed)
            detector.fit(training).calibrate(normal)
            errors = detector.estimator_.reconstruction_error
            statistics = _statistic_of(detector), errors, _mahalanobis(training)
            shares.setdefault(label, []).append([_flagged(s, normal, novel) for s in statistics])
    header = [
        "normal rows; novel rows",
        "the default",
        "its reconstruction error alone",
        "Mahalanobis distance",
    ]
    rows = [[label, *(f"{x:.0%}" for x in np.mean(each, axis=0))] for label, each in shares.items()]
    return table(header, rows)
