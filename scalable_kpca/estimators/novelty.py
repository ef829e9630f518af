"""Novelty detection and process monitoring, with a calibrated false-alarm rate."""

from dataclasses import replace
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..data.arrays import Array
from ..data.inputs import as_rows
from ..data.moments import column_moments
from ..data.rows import Rows
from ..errors import InputError, check_choice
from ..export import exported
from ..model.file import plain_seed, write_model
from ..model.fitted import Model
from ..model.fitting.settings import draw_seed
from ..model.monitoring.attribution import Attribution
from ..model.monitoring.calibration import (
    Trial,
    set_limit,
    training_covariance,
    trials_with_covariance,
)
from ..model.monitoring.holdout import folds
from ..model.monitoring.limits import STATISTIC_COLUMN, STATISTICS, T2_COLUMN, Limit, Monitor
from ..model.monitoring.mahalanobis import Covariance
from ..operators.mapping import RowMap
from ..parallel import costs
from ..storage.locations import locate
from .applying import apply_model
from .kernel_pca import KernelPCA
from .parameters import runner_for, settings_of
from .replacement import Snapshot, check_unchanged, unfrozen
from .state import model_of, saved_of
from .validation import checked_input, named_rows, names_of, record_columns

# A model file holds these fields of the limit. The others follow from the model and the parameters.
_SAVED_LIMIT_FIELDS = ("threshold", "normal_rows", "fences", "part_limits")
# A pickle holds the fields of the snapshot under these keys.
_PICKLED_SNAPSHOT_KEYS = ("_source", "_source_settings", "_source_eigenvalues")

# The Mahalanobis distance watches what many components would explain away, so it allows more.
_COMBINED_COMPONENTS = 100
_USUAL_COMPONENTS = 10

# Enough rows are held out to expect this many false alarms, if the data can spare them.
_LEAST_EXPECTED_ALARMS = 2


class NoveltyDetector(OutlierMixin, BaseEstimator):
    """Flags rows that are unlike normal data, by kernel PCA and by the Mahalanobis distance.

    A model always describes its own training rows too well, so the limit is set on rows that it
    was not fitted on. Fresh rows from the same source then raise alarms at the rate asked for.
    A value far outside its column's normal range is always an alarm.

    Parameters
    ----------
    estimator : KernelPCA, optional
        It is cloned and fitted, unless it is in a `FrozenEstimator`. By default
        `KernelPCA(100, kernel="rbf", gamma="scale", standardize=True, variance_tol=1e-2)`, or for
        the other statistics `KernelPCA(10, kernel="rbf", gamma="scale", standardize=True)`.
    false_alarm_rate : float, default=0.01
        The fraction of normal rows to flag.
    statistic : {"combined", "reconstruction", "t2"}, default="combined"
        "reconstruction" is the squared distance from the principal subspace, and "t2" is
        Hotelling's T² within it. "combined" is the larger of the reconstruction error and the
        columns' squared Mahalanobis distance, each as a multiple of its own limit.
    calibration_fraction : float, default=0.25
        The fraction of rows, at most 100,000, held out to set the limit. Small data sets give up
        to half. A time series gives blocks, and a short one is fitted up to five times so that all
        of it serves. With 0, all rows are fitted and `calibrate` must be called.
    random_state : int, RandomState or Generator, optional
        Chooses the held-out rows, and seeds an estimator that has no seed.

    Attributes
    ----------
    estimator_ : KernelPCA
    threshold_ : float
        A row whose statistic is above this is an outlier. For "combined" it is 1.
    offset_ : float
        `-threshold_`, so that `decision_function = score_samples - offset_`.
    """

    # Pickles then name only what is public.
    __module__ = "scalable_kpca"

    def __init__(
        self,
        estimator: KernelPCA | None = None,
        false_alarm_rate: float = 0.01,
        *,
        statistic: str = "combined",
        calibration_fraction: float = 0.25,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.false_alarm_rate = false_alarm_rate
        self.statistic = statistic
        self.calibration_fraction = calibration_fraction
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on normal rows, and set the limit on a part of them that is held out.

        Returns
        -------
        self

        Examples
        --------
        >>> NoveltyDetector(kpca, 0.05).fit(X).estimator_.n_samples_
        134
        """
        if isinstance(self.estimator, FrozenEstimator):
            return self.calibrate(X)
        self._check_parameters()
        seed = draw_seed(self.random_state)
        estimator = self._estimator_to_fit(seed)
        runner = runner_for(estimator)
        rows = named_rows(X, runner, keep_numbers=True)
        # The values are checked now, while an error can still give the caller's row numbers.
        column_moments(rows, runner)

        count = self._held_out_count(rows.n_rows)
        held_out = folds(rows, runner, count, seed) if count else []
        covariance, trials = _fit_with_folds(estimator, rows, held_out, self.statistic)
        limit = self._limit_for(estimator, trials) if trials else None

        record_columns(self, X)
        self.estimator_ = estimator
        self._covariance = covariance
        self._limit = limit
        self._snapshot = Snapshot.of(self.estimator)
        return self

    def calibrate(self, X: Any) -> Self:
        """Set the limit from normal rows that were not fitted, such as a later production run.

        A detector that was made around a fitted estimator needs no `fit` of its own. Call this
        again after each update of that estimator.

        Returns
        -------
        self

        Examples
        --------
        >>> fresh = NoveltyDetector(kpca, 0.05, calibration_fraction=0).fit(X[::2])
        >>> int((fresh.calibrate(X[1::2]).predict(X[1::2]) == -1).sum())
        4
        """
        self._check_parameters()
        estimator = self._estimator_to_calibrate()
        runner = runner_for(estimator)
        rows = as_rows(checked_input(estimator, X), runner, keep_numbers=True)
        model = model_of(estimator)
        covariance = self._covariance if estimator is getattr(self, "estimator_", None) else None
        if self.statistic == "combined":
            covariance, trials = trials_with_covariance(model, covariance, rows, runner)
        else:
            trials = [Trial(model, None, rows)]
        limit = self._limit_for(estimator, trials)
        self._wrap(estimator)
        self._covariance = covariance
        self._limit = limit
        return self

    def score_samples(self, X: Any) -> Any:
        """Minus the statistic: the lower, the more abnormal.

        For a value far outside its column's normal range, it is raised above the limit. While
        there is no limit, the combined statistic is the reconstruction error alone.

        Returns
        -------
        ndarray or dask array of shape (n_rows,)

        Examples
        --------
        >>> detector.score_samples(X[:5]).shape
        (5,)
        """
        return -self._statistics(X, self._valid_limit())[:, STATISTIC_COLUMN]

    def decision_function(self, X: Any) -> Any:
        """Negative for outliers.

        Returns
        -------
        ndarray or dask array of shape (n_rows,)

        Examples
        --------
        >>> detector.decision_function(X[:1].assign(ash=9)) < 0
        array([ True])
        """
        return self.threshold_ + self.score_samples(X)

    def predict(self, X: Any) -> Any:
        """-1 for an outlier, 1 for a normal row.

        Returns
        -------
        ndarray or dask array of shape (n_rows,)

        Examples
        --------
        >>> detector.predict(X[:1].assign(ash=9))
        array([-1])
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def hotelling_t2(self, X: Any) -> Any:
        """The sum of the components' squared scores, each over its training variance.

        Returns
        -------
        ndarray or dask array of shape (n_rows,)

        Examples
        --------
        >>> round(detector.hotelling_t2(X).mean())  # about the number of components
        3
        """
        return self._statistics(X, None)[:, T2_COLUMN]

    def contributions(self, X: Any, *, as_frame: bool = False) -> Any:
        """Each column's share of the blame for each row's statistic.

        A row's shares add up to 1, and the largest names the column to look at first. Of the
        combined statistic, it explains the part that is larger in that row. It costs up to 130
        evaluations a row, so pass only the alarms.

        Returns
        -------
        ndarray of the shape of `X`
            With `as_frame`, a pandas frame with the columns' names and the index of `X`.

        Examples
        --------
        >>> detector.contributions(X[:1].assign(ash=9), as_frame=True).idxmax(axis=1).item()
        'ash'
        """
        row_map = self._attribution().row_map()
        values = row_map.apply(checked_input(self, X), runner_for(self.estimator_))
        if not as_frame:
            return values
        import pandas as pd

        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(np.asarray(values), index, names_of(self))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the detector and its model to a file or a URL. `scalable_kpca.load` reads it.

        Returns
        -------
        None

        Examples
        --------
        >>> detector.save("monitor.kpca")
        """
        limit = self._required_limit()
        parameters = self.get_params(deep=False) | {"random_state": plain_seed(self.random_state)}
        del parameters["estimator"]
        entry = {"parameters": parameters, "covariance": _entry_of(self._covariance)}
        for name in _SAVED_LIMIT_FIELDS:
            entry[name] = getattr(limit, name)
        write_model(locate(path), replace(saved_of(self.estimator_), detector=entry))

    def to_onnx(self) -> Any:
        """An ONNX graph from rows to scores, errors and alarms. It needs the `onnx` extra.

        The errors are minus `score_samples`, and an alarm is true where `predict` gives -1.

        Returns
        -------
        onnx.ModelProto

        Examples
        --------
        >>> [output.name for output in detector.to_onnx().graph.output]
        ['scores', 'errors', 'alarms']
        """
        return exported(model_of(self.estimator_), names_of(self), monitor_of(self))

    @property
    def threshold_(self) -> float:
        return self._required_limit().threshold

    @property
    def offset_(self) -> float:
        return -self.threshold_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __getstate__(self) -> dict[str, Any]:
        # The limit and the snapshot go as plain values, so that the pickle names no private class.
        state = dict(super().__getstate__())
        if state.get("_limit") is not None:
            state["_limit"] = state["_limit"]._asdict()
        if "_covariance" in state:
            state["_covariance"] = _entry_of(state["_covariance"])
        if "_snapshot" in state:
            state.update(zip(_PICKLED_SNAPSHOT_KEYS, state.pop("_snapshot"), strict=True))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_source" in state:
            state["_snapshot"] = Snapshot._make(state.pop(key) for key in _PICKLED_SNAPSHOT_KEYS)
        elif "estimator_" in state:
            # Pickles from before format version 4 hold no snapshot.
            state["_snapshot"] = Snapshot.of(state["estimator"])
        super().__setstate__(state)

        if "estimator_" in state:
            self._restore_covariance(state.get("_covariance"))
        limit = state.get("_limit")
        if isinstance(limit, tuple):
            # Pickles from before format version 3 hold the threshold and the normal rows alone.
            self._restore_limit(dict(zip(_SAVED_LIMIT_FIELDS, limit, strict=False)))
        elif limit is not None:
            self._limit = Limit(**limit)

    def _estimator_to_fit(self, seed: int) -> KernelPCA:
        if self.estimator is None:
            estimator = KernelPCA(kernel="rbf", gamma="scale", standardize=True)
            estimator.set_params(**default_size(self.statistic))
        else:
            estimator = clone(self.estimator)
        if not (isinstance(estimator, KernelPCA) and settings_of(estimator).kernel.has_coordinates):
            raise InputError(
                "estimator must be a scalable_kpca.KernelPCA whose kernel is not precomputed."
            )
        if settings_of(estimator).kernel.is_learned:
            raise InputError(
                "The diffusion kernel takes a far row for its nearest landmarks, so a detector "
                "would not see it. Use kernel='rbf'."
            )
        if estimator.random_state is None:
            estimator.set_params(random_state=seed)
        return estimator

    def _estimator_to_calibrate(self) -> KernelPCA:
        """The `estimator` parameter if it has the newest model, and otherwise `estimator_`."""
        if self._estimator_has_newest_model():
            given = unfrozen(self.estimator)
            check_unchanged(given)
            return given

        check_is_fitted(self)
        if not self._snapshot.has_same_settings(self.estimator):
            raise InputError(
                "The estimator has changed since the detector was fitted. Call fit, or give it a "
                "fitted estimator."
            )
        return self.estimator_

    def _estimator_has_newest_model(self) -> bool:
        given = unfrozen(self.estimator)
        if not hasattr(given, "eigenvalues_"):
            return False
        if not hasattr(self, "estimator_") or given is self.estimator_:
            return True
        return self._snapshot.has_new_model(self.estimator)

    def _wrap(self, fitted: KernelPCA) -> None:
        """Use this estimator and its columns from now on. There is no limit for it yet."""
        self.estimator_ = fitted
        self._covariance = None
        self._limit = None
        self._snapshot = Snapshot.of(self.estimator)
        self.n_features_in_ = fitted.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(fitted, "feature_names_in_"):
            self.feature_names_in_ = fitted.feature_names_in_

    def _restore_covariance(self, entry: dict[str, Any] | None) -> None:
        n_columns = self.estimator_.n_features_in_
        self._covariance = Covariance.from_entry(entry, n_columns) if entry else None

    def _restore_limit(self, entry: dict[str, Any]) -> None:
        """Take a limit that was saved with this model and these parameters."""
        model = model_of(self.estimator_)
        fences = entry.get("fences")
        normal_rows = entry["normal_rows"]
        # Older files have no fences, and an empty shape stands for what is absent.
        for shape in (normal_rows.shape[1:], getattr(fences, "shape", ())):
            if shape not in ((), model.columns.mean.shape):
                raise ValueError("the limit is for other columns")
        part_limits = entry.get("part_limits")
        has_two_limits = getattr(part_limits, "shape", ()) == (2,)
        if self.statistic == "combined" and not (self._covariance and has_two_limits):
            raise ValueError("the combined statistic lacks its covariance or its two limits")
        self._limit = Limit(
            self.statistic,
            self.false_alarm_rate,
            model.eigenvalues,
            float(entry["threshold"]),
            fences,
            normal_rows,
            part_limits,
        )

    def _check_parameters(self) -> None:
        check_choice("statistic", self.statistic, STATISTICS)
        rate = self.false_alarm_rate
        fraction = self.calibration_fraction
        if not (isinstance(rate, Real) and 0 < rate < 1):
            raise InputError(f"false_alarm_rate must be between 0 and 1, got {rate!r}.")
        if not (isinstance(fraction, Real) and 0 <= fraction < 1):
            raise InputError(f"calibration_fraction must be in [0, 1), got {fraction!r}.")

    def _held_out_count(self, n_rows: int) -> int:
        if not self.calibration_fraction:
            return 0
        if n_rows < 2:
            raise InputError("With 1 sample there is no row to set the limit on. Give more rows.")
        asked = self.calibration_fraction * n_rows
        needed = min(_LEAST_EXPECTED_ALARMS / self.false_alarm_rate, n_rows / 2)
        return int(min(max(asked, needed), costs.SAMPLE_ROWS))

    def _valid_limit(self) -> Limit | None:
        """The limit, unless there is none for the present settings and model."""
        if not hasattr(self, "_limit"):
            check_is_fitted(self)
        limit = self._limit
        if limit is None:
            return None
        is_valid = (
            not self._snapshot.is_replaced_by(self.estimator)
            and limit.statistic == self.statistic
            and limit.false_alarm_rate == self.false_alarm_rate
            and np.array_equal(limit.eigenvalues, model_of(self.estimator_).eigenvalues)
        )
        return limit if is_valid else None

    def _required_limit(self) -> Limit:
        limit = self._valid_limit()
        if limit is None:
            raise NotFittedError(
                "The detector has no limit for its present statistic, false_alarm_rate and model. "
                "Call calibrate(X) on normal rows, or fit it again."
            )
        return limit

    def _limit_for(self, estimator: KernelPCA, trials: list[Trial]) -> Limit:
        model = model_of(estimator)
        runner = runner_for(estimator)
        return set_limit(model, trials, runner, self.statistic, self.false_alarm_rate)

    def _attribution(self) -> Attribution:
        return Attribution(monitor_of(self), self._required_limit().normal_rows)

    def _statistics(self, X: Any, limit: Limit | None) -> Any:
        def map_of(model: Model) -> RowMap:
            # Without their limits, the parts of the combined statistic cannot be compared.
            covariance = self._covariance if limit else None
            return Monitor.of(model, self.statistic, covariance, limit).row_map()

        if limit is None:
            check_is_fitted(self)
        return apply_model(self.estimator_, map_of, checked_input(self, X))


def default_size(statistic: str) -> dict[str, Any]:
    """How many components suit a statistic, and how exact they must be, as parameters."""
    if statistic == "combined":
        # The reconstruction error depends only on the span of the components.
        return {"n_components": _COMBINED_COMPONENTS, "variance_tol": 1e-2}
    return {"n_components": _USUAL_COMPONENTS}


def _entry_of(covariance: Covariance | None) -> dict[str, Any] | None:
    return None if covariance is None else covariance._asdict()


def _fit_with_folds(
    estimator: KernelPCA, rows: Rows, held_out: list[Array], statistic: str
) -> tuple[Covariance | None, list[Trial]]:
    """Fit the estimator in place. Returns any covariance of its rows, and a trial for each fold.

    A single fold is kept from the estimator itself. With several, the estimator gets all the rows,
    and each fold is kept from a further fit.
    """

    def learn(unfitted: KernelPCA, training: Rows) -> tuple[Model, Covariance | None]:
        model = model_of(unfitted.fit(training))
        if statistic != "combined":
            return model, None
        return model, training_covariance(model, training, runner_for(unfitted))

    if len(held_out) == 1:
        model, covariance = learn(estimator, rows.without(held_out[0]))
        return covariance, [Trial(model, covariance, rows.only(held_out[0]))]

    _, covariance = learn(estimator, rows)
    template = clone(estimator).set_params(checkpoint=None)
    return covariance, [
        Trial(*learn(clone(template), rows.without(fold)), rows.only(fold)) for fold in held_out
    ]


def detector_around(fitted: KernelPCA, entry: dict[str, Any] | None = None) -> NoveltyDetector:
    """A detector on an estimator that is already fitted, with the limit that a file holds."""
    parameters = entry["parameters"] if entry else {}
    detector = NoveltyDetector(clone(fitted), **parameters)
    detector._wrap(fitted)
    if entry:
        detector._restore_covariance(entry.get("covariance"))
        detector._restore_limit(entry)
    return detector


def monitor_of(detector: NoveltyDetector) -> Monitor:
    limit = detector._required_limit()
    return Monitor.of(
        model_of(detector.estimator_), detector.statistic, detector._covariance, limit
    )


def alarm_map(detector: NoveltyDetector, n_blamed: int) -> RowMap:
    return detector._attribution().alarm_map(n_blamed)
