"""The fitted state of a `KernelPCA`: its model, and the attributes that are read from that.

The model is held as `_model`, and no other module touches that attribute.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..aliases import old_document
from ..data.arrays import FLOAT64, Array, DType
from ..kernels.names import kernel_entry
from ..model.document import check_version, model_document, model_from
from ..model.file import Saved
from ..model.fitted import Model
from ..model.fitting.total_variance import with_total_variance
from ..parallel.threads import blas_threads
from .parameters import runner_for
from .validation import recorded_names

# An eigenvalue can be so many times smaller than their sum, and must still not underflow.
_EIGENVALUE_RANGE = 1e12


def has_model(estimator: BaseEstimator) -> bool:
    return hasattr(estimator, "_model")


def check_fitted(estimator: BaseEstimator) -> None:
    """Raise scikit-learn's `NotFittedError`. Its check is slow, so it runs only to raise."""
    if not has_model(estimator):
        check_is_fitted(estimator)


def model_of(estimator: BaseEstimator) -> Model:
    check_fitted(estimator)
    return estimator._model


def whole_model_of(estimator: BaseEstimator) -> Model:
    """The model with its total variance, which is found now if the fit has put that off."""
    model = model_of(estimator)
    if model.is_trace_put_off:
        runner = runner_for(estimator)
        with blas_threads(runner.local_threads):
            model = with_total_variance(model, runner)
        estimator._model = model
    return model


def variance_ratios(estimator: BaseEstimator) -> Array:
    model = whole_model_of(estimator)
    total_variance = model.trace / model.n_samples
    # If the rows have no variance at all, each component explains a share of 0.
    return (model.column_variances / (total_variance or np.inf)).astype(_attribute_dtype(model))


def set_model(estimator: BaseEstimator, model: Model) -> None:
    """Give the estimator this model, and the public attributes that go with it."""
    estimator._model = model

    dtype = _attribute_dtype(model)
    estimator.eigenvalues_ = (model.mean_weight * model.eigenvalues).astype(dtype)
    estimator.explained_variance_ = model.column_variances.astype(dtype)
    estimator._n_features_out = len(model.eigenvalues)
    estimator.n_components_ = len(model.eigenvalues)
    estimator.n_samples_ = model.n_samples
    estimator.gamma_ = model.gamma
    estimator.n_iter_ = model.report.passes


def _attribute_dtype(model: Model) -> DType:
    """The model's type, unless its weighted eigenvalues would overflow or underflow in that."""
    eigenvalues = model.mean_weight * model.eigenvalues
    size = float(eigenvalues.sum() + abs(model.mean_weight * model.trace))
    limits = np.finfo(model.dtype)
    if size == 0 or _EIGENVALUE_RANGE * limits.tiny.item() < size < limits.max.item():
        return model.dtype
    return FLOAT64


def keep_encoding(estimator: BaseEstimator, encoding: dict[str, Any]) -> None:
    """Add to the model how a command turned the columns of its file into features."""
    estimator._model = replace(estimator._model, encoding=encoding)


def saved_of(estimator: BaseEstimator) -> Saved:
    """What a model file holds of the estimator."""
    return Saved(
        whole_model_of(estimator), estimator.get_params(deep=False), recorded_names(estimator)
    )


def to_pickled(attributes: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes, in a form that names none of our private classes."""
    state = dict(attributes)
    if state["device"] is not None:
        # The device goes by its name, so that the pickle opens without torch.
        state["device"] = str(state["device"])
    if "_model" in state:
        state["_model"] = model_document(state["_model"])
    return state


def from_pickled(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes, from the pickle of this release or of any earlier one."""
    document = state.get("_model")
    if document is None:
        return state
    if not isinstance(document, dict):
        # The first release pickled the model's objects themselves.
        document = old_document(document, kernel_entry)
    check_version(document, "The pickle")
    return state | {"_model": model_from(document)}
