"""Fitting a `KernelPCA` to the user's input, or updating it with a batch."""

import threading
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from sklearn.base import BaseEstimator

from ..data.inputs import as_pandas, as_rows
from ..data.rows import Rows
from ..model.encoding import Encoding
from ..model.fitting.finishing.training_scores import ScoreRequest
from ..model.fitting.fit import Fit, fit_model
from ..model.streaming.updating import update_model
from ..parallel.threads import blas_threads
from ..storage.locations import locate
from .parameters import runner_for, settings_of
from .state import has_model, set_model, whole_model_of
from .validation import checked_input, checked_weights, named_rows, record_columns, recorded_names

# An estimator takes one batch at a time. Its lock is kept here, since a lock cannot be pickled.
_UPDATE_LOCKS: WeakKeyDictionary[object, threading.Lock] = WeakKeyDictionary()


def fit_estimator(
    estimator: BaseEstimator, X: Any, sample_weight: Any, *, with_scores: ScoreRequest
) -> tuple[Fit, Rows]:
    """Fit in place. Returns the fit, with any training scores, and the rows that it read."""
    settings = settings_of(estimator)
    runner = runner_for(estimator)
    rows = named_rows(X, runner)
    weights = checked_weights(X, sample_weight, rows, runner)
    checkpoint = None if estimator.checkpoint is None else locate(estimator.checkpoint)
    with blas_threads(runner.local_threads):
        fit = fit_model(settings, rows, weights, runner, checkpoint, with_scores)

    # The estimator changes only now, so that a fit that fails leaves an earlier one whole.
    record_columns(estimator, X)
    model = fit.model.detached_from(rows.whole) if estimator.copy_X else fit.model
    set_model(estimator, model)
    return fit, rows


def update_estimator(estimator: BaseEstimator, X: Any, sample_weight: Any) -> None:
    """Add a batch in place. A batch from another thread waits until this one is done."""
    with _UPDATE_LOCKS.setdefault(estimator, threading.Lock()):
        _update(estimator, X, sample_weight)


def _update(estimator: BaseEstimator, X: Any, sample_weight: Any) -> None:
    model = whole_model_of(estimator) if has_model(estimator) else None
    runner = runner_for(estimator)
    if model is None:
        rows = named_rows(X, runner)
    else:
        rows = as_rows(checked_input(estimator, X), runner)
        rows = replace(rows, column_names=recorded_names(estimator))
        encoding = Encoding.of(model.encoding)
        if sample_weight is None and encoding.weight_column:
            sample_weight = encoding.weights_in(as_pandas(X))
    weights = checked_weights(X, sample_weight, rows, runner)

    settings = settings_of(estimator)
    with blas_threads(runner.local_threads):
        updated = update_model(model, settings, rows, weights, runner, estimator.keep_axes)

    if model is None:
        record_columns(estimator, X)
    set_model(estimator, updated)
