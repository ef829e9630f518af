"""Novelty detection and process monitoring, with a calibrated false-alarm rate."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..data.arrays import FLOAT64, Array, dense
from ..data.inputs import as_rows
from ..data.moments import column_moments
from ..data.rows import Rows
from ..data.sample import Sample
from ..errors import AccuracyWarning, InputError, check_choice, warn
from ..io.model_file import plain_seed, write_model
from ..model.attribution import Attribution
from ..model.settings import draw_seed
from ..operators.mapping import RowMap
from ..parallel import costs
from .kernel_pca import KernelPCA, model_of, runner_for, saved_of, settings_of
from .validation import checked_input, named_rows, names_of, record_columns

STATISTICS = ("reconstruction", "t2")
_MOST_NORMAL_ROWS = 500


class NoveltyDetector(OutlierMixin, BaseEstimator):
    """Flags rows that a kernel PCA of normal data describes badly.

    A model always describes its own training rows too well, so the limit is set on rows that it
    was not fitted on. Fresh rows from the same source then raise alarms at the rate asked for.

    Parameters
    ----------
    estimator : KernelPCA, optional
        It is cloned and fitted. By default `KernelPCA(10, kernel="rbf", gamma="scale")`.
    false_alarm_rate : float, default=0.01
        The fraction of normal rows to flag.
    statistic : {"reconstruction", "t2"}, default="reconstruction"
        The distance from the principal subspace, or Hotelling's T² within it. With a distance
        kernel, far-away rows have small T², so it misses them.
    calibration_fraction : float, default=0.25
        The fraction of rows, at most 100,000, held out at random to set the limit. Small data sets
        give up to half. With 0, all rows are fitted and `calibrate` must be called.
    random_state : int, RandomState or Generator, optional
        Chooses the held-out rows, and seeds an estimator that has no seed.

    Attributes
    ----------
    estimator_ : KernelPCA
    threshold_ : float
        A row whose statistic is above this is an outlier.
    offset_ : float
        `-threshold_`, so that `decision_function = score_samples - offset_`.
    """

    __module__ = "scalable_kpca"  # so that pickles name only what is public

    def __init__(
        self,
        estimator: KernelPCA | None = None,
        false_alarm_rate: float = 0.01,
        *,
        statistic: str = "reconstruction",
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
        self._check_parameters()
        seed = draw_seed(self.random_state)
        default = KernelPCA(10, kernel="rbf", gamma="scale")
        estimator = clone(default if self.estimator is None else self.estimator)
        if (
            not isinstance(estimator, KernelPCA)
            or not settings_of(estimator).kernel.has_coordinates
        ):
            raise InputError(
                "estimator must be a scalable_kpca.KernelPCA whose kernel is not precomputed."
            )
        if estimator.random_state is None:
            estimator.set_params(random_state=seed)
        runner = runner_for(estimator)
        rows = named_rows(X, runner, keep_numbers=True)
        held_out = Sample(rows, runner, seed).indices[: self._held_out_count(rows.n_rows)]
        column_moments(rows, runner)  # while an error can still give the caller's row numbers
        estimator.fit(rows.without(np.sort(held_out)))
        record_columns(self, X)
        self.estimator_ = estimator
        self._limit: tuple[float, Array] | None = None
        if len(held_out):
            self._calibrate(Rows.in_memory(rows.take(held_out, runner), runner))
        return self

    def calibrate(self, X: Any) -> Self:
        """Set the limit from normal rows that were not fitted, such as a later production run.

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
        check_is_fitted(self)
        runner = runner_for(self.estimator_)
        return self._calibrate(as_rows(checked_input(self, X), runner, keep_numbers=True))

    def score_samples(self, X: Any) -> Any:
        """Minus the statistic: the lower, the more abnormal.

        Returns
        -------
        ndarray or dask array of shape (n_rows,)

        Examples
        --------
        >>> detector.score_samples(X[:5]).shape
        (5,)
        """
        return -self._apply(X, self._statistics_map)[:, STATISTICS.index(self.statistic)]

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
        return self.score_samples(X) - self.offset_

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
        """The sum of squared scores, each over its training variance.

        Returns
        -------
        ndarray or dask array of shape (n_rows,)

        Examples
        --------
        >>> round(detector.hotelling_t2(X).mean())  # about the number of components
        3
        """
        return self._apply(X, self._statistics_map)[:, 1]

    def contributions(self, X: Any, *, as_frame: bool = False) -> Any:
        """How much each column adds to each row's statistic, beside the nearest normal row.

        It costs 2 d evaluations a row, so pass only the alarms. The largest value names the
        column to look at first.

        Returns
        -------
        ndarray of the shape of `X`
            With `as_frame`, a pandas frame with the columns' names and the index of `X`.

        Examples
        --------
        >>> detector.contributions(X[:1].assign(ash=9), as_frame=True).idxmax(axis=1).item()
        'ash'
        """
        values = self._apply(X, lambda: self._attribution().row_map())
        if not as_frame:
            return values
        import pandas as pd

        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(np.asarray(values), index, names_of(self))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the detector and its model to a file. Read it with `scalable_kpca.load`.

        Returns
        -------
        None

        Examples
        --------
        >>> detector.save("monitor.kpca")
        """
        threshold, normal_rows = self._calibrated()
        parameters = self.get_params(deep=False) | {"random_state": plain_seed(self.random_state)}
        del parameters["estimator"]
        entry = {"parameters": parameters, "threshold": threshold, "normal_rows": normal_rows}
        write_model(Path(path), replace(saved_of(self.estimator_), detector=entry))

    @property
    def threshold_(self) -> float:
        return self._calibrated()[0]

    @property
    def offset_(self) -> float:
        return -self.threshold_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        check_choice("statistic", self.statistic, STATISTICS)
        rate, fraction = self.false_alarm_rate, self.calibration_fraction
        if not (isinstance(rate, Real) and 0 < rate < 1):
            raise InputError(f"false_alarm_rate must be between 0 and 1, got {rate!r}.")
        if not (isinstance(fraction, Real) and 0 <= fraction < 1):
            raise InputError(f"calibration_fraction must be in [0, 1), got {fraction!r}.")

    def _held_out_count(self, n_rows: int) -> int:
        if not self.calibration_fraction:
            return 0
        if n_rows < 2:
            raise InputError("With 1 sample there is no row to set the limit on. Give more rows.")
        needed = min(2 / self.false_alarm_rate, n_rows / 2)
        return int(min(max(self.calibration_fraction * n_rows, needed), costs.SAMPLE_ROWS))

    def _calibrated(self) -> tuple[float, Array]:
        check_is_fitted(self)
        if self._limit is None:
            raise NotFittedError("The detector has no limit yet. Call calibrate(X) on normal rows.")
        return self._limit

    def _calibrate(self, rows: Rows) -> Self:
        runner, column = runner_for(self.estimator_), STATISTICS.index(self.statistic)
        blocks = self._statistics_map().stream(rows, runner)
        values = np.concatenate([block[:, column].copy() for block in blocks])
        if (len(values) + 1) * self.false_alarm_rate < 1:
            warn(
                f"{len(values)} calibration rows cannot give a false-alarm rate below "
                f"{1 / (len(values) + 1):.2g}. For {self.false_alarm_rate:g}, calibrate on at "
                f"least {1 / self.false_alarm_rate:.0f}.",
                AccuracyWarning,
            )
        # A fresh row exceeds the i-th smallest of n with chance 1 - i / (n + 1): Weibull's rule.
        threshold = float(np.quantile(values, 1 - self.false_alarm_rate, method="weibull"))
        model = model_of(self.estimator_)
        if column == 0 and threshold * model.n_samples <= 10 * model.rounding_floor:
            warn(
                "The components describe normal rows exactly, so the limit is rounding error and "
                "alarms may be too. Use fewer components, another kernel, or statistic='t2'.",
                AccuracyWarning,
            )
        calm = np.flatnonzero(values <= threshold)
        count = max(1, min(_MOST_NORMAL_ROWS, costs.NORMAL_ROW_VALUES // rows.n_columns))
        normal_rows = dense(rows.take(calm[:: -(-len(calm) // count)], runner)).astype(float)
        self._limit = threshold, normal_rows
        return self

    def _statistics_map(self) -> RowMap:
        return model_of(self.estimator_).statistics_map(FLOAT64)

    def _attribution(self) -> Attribution:
        column = STATISTICS.index(self.statistic)
        return Attribution(self._statistics_map(), column, *self._calibrated())

    def _apply(self, X: Any, make_map: Callable[[], RowMap]) -> Any:
        check_is_fitted(self)
        return make_map().apply(checked_input(self, X), runner_for(self.estimator_))


def detector_around(
    fitted: KernelPCA, limit: tuple[float, Array] | None = None, **parameters: Any
) -> NoveltyDetector:
    """A detector on an estimator that is already fitted."""
    detector = NoveltyDetector(clone(fitted), **parameters)
    detector.estimator_, detector._limit = fitted, limit
    for name in {"n_features_in_", "feature_names_in_"} & vars(fitted).keys():
        setattr(detector, name, getattr(fitted, name))
    return detector


def alarm_map(detector: NoveltyDetector, n_blamed: int) -> RowMap:
    return detector._attribution().alarm_map(n_blamed)
