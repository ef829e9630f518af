"""Applying a fitted `KernelPCA` to rows, with a short cut for a few of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator

from ..backends.base import Backend
from ..model.fitted import Model
from ..operators.mapping import RowMap, apply_to_block
from ..parallel import costs
from .parameters import runner_for
from .state import model_of

# This holds each estimator's model and a prepared copy of it, which must stay out of pickles.
_PREPARED: WeakKeyDictionary[object, tuple[Model, Model]] = WeakKeyDictionary()


def apply_model(estimator: BaseEstimator, map_of: Callable[[Model], RowMap], X: Any) -> Any:
    """Apply the map that `map_of` makes of the estimator's model to the checked input `X`."""
    model = model_of(estimator)
    if estimator.device is not None or not _is_one_block(X, model):
        return map_of(model).apply(X, runner_for(estimator))

    # One block needs neither a runner nor a task, which would take longer than the arithmetic.
    prepared = _prepared_model(estimator, model)
    # As in a task, an overflow is found by a check of the sums, so numpy need not warn of it.
    with np.errstate(over="ignore", invalid="ignore"):
        return apply_to_block(X, 0, map_of(prepared), Backend())


def _is_one_block(X: Any, model: Model) -> bool:
    """Whether `X` is a plain array of so few rows that all their features fit in the cache."""
    if type(X) is not np.ndarray or X.dtype.kind not in "biuf":
        return False
    return len(X) * model.projection.features.rank <= costs.CACHED_VALUES


def _prepared_model(estimator: BaseEstimator, model: Model) -> Model:
    """The model with its features prepared, which is done once for each model."""
    source, prepared = _PREPARED.get(estimator, (None, model))
    if source is not model:
        projection = replace(model.projection, features=model.projection.features.prepared())
        prepared = replace(model, projection=projection)
        _PREPARED[estimator] = (model, prepared)
    return prepared
