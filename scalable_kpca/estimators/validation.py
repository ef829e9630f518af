"""scikit-learn's bookkeeping of column names and counts, for every kind of input."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ..data.arrays import FLOAT32, FLOAT64, is_tensor
from ..data.inputs import (
    anndata_part,
    annotated_columns,
    annotated_matrix,
    as_dask_array,
    as_pandas,
    as_rows,
    check_finite,
    check_numeric_columns,
    check_unmasked,
    from_tensor,
    is_dask,
    is_stored,
)
from ..data.names import find, listed, unique_names
from ..data.rows import Rows
from ..data.weights import as_weights
from ..errors import InputError
from ..model.encoding import Encoding
from ..parallel.runner import Runner


def _header(X: Any) -> Any:
    """Something with the columns of `X`, which scikit-learn can inspect without reading data."""
    names = X.column_names if isinstance(X, Rows) else annotated_columns(X)
    if names is not None:
        import pandas as pd

        unique = names if isinstance(X, Rows) else unique_names(names)
        return pd.DataFrame(np.empty((1, len(names))), columns=list(unique))
    if isinstance(X, Rows):
        return np.empty((1, X.n_columns))
    if is_dask(X) and hasattr(X, "columns"):
        return X._meta_nonempty
    if is_dask(X):
        return np.empty((1, as_dask_array(X).shape[1]))
    if is_stored(X):
        return np.empty((1, *X.shape[1:]))
    return as_pandas(X)


def as_input(X: Any) -> Any:
    """`X` as a matrix, unless it is to be read in blocks. Its values are checked later."""
    if isinstance(X, Rows) or (isinstance(X, np.memmap) and X.ndim == 2) or is_stored(X):
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in (FLOAT32, FLOAT64):
        # `check_array` would pass this too, but takes longer than the scores of a row.
        return X
    if annotated_columns(X) is not None:
        matrix = annotated_matrix(X)
        # A view of an AnnData object gives a subclass of array.
        return as_input(np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix)
    if is_dask(X):
        return as_dask_array(X)
    if "ml_dtypes" in str(getattr(getattr(X, "dtype", None), "type", "")):
        # numpy takes bfloat16 and its like for raw bytes.
        X = np.asarray(X, np.float32)
    X = from_tensor(X) if is_tensor(X) else as_pandas(X)
    check_unmasked(X)
    try:
        return check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    except (ValueError, TypeError):
        if hasattr(X, "select_dtypes"):
            check_numeric_columns(X)
        raise


def record_columns(estimator: BaseEstimator, X: Any) -> None:
    """Set `n_features_in_` and, if the columns of `X` have names, `feature_names_in_`."""
    validate_data(estimator, _header(X), reset=True, skip_check_array=True)


def recorded_names(estimator: BaseEstimator) -> list[str] | None:
    """The names of the columns that the estimator was fitted on, if they had any."""
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else list(names)


def _encoding_entry(estimator: BaseEstimator) -> dict[str, Any] | None:
    """The `encoding_` of a `KernelPCA`, or of the one inside a detector."""
    return getattr(estimator, "estimator_", estimator).encoding_


def _encoded(estimator: BaseEstimator, X: Any) -> Any:
    """Prepare `X` as the command prepared its file, if the model comes from `kpca fit`.

    A data frame gets the same columns, levels and fill values. An array has the model's features
    already, but may have the file's markers and gaps too.
    """
    entry = _encoding_entry(estimator)
    if not entry:
        return X
    encoding = Encoding.of(entry)

    if hasattr(X, "iloc"):
        encode = partial(encoding.applied_to, names=recorded_names(estimator))
        if is_dask(X):
            return X.map_partitions(encode, meta=encode(X._meta))
        return encode(X)

    X = as_input(X)
    is_array = isinstance(X, np.ndarray) or is_dask(X)
    if is_array and X.shape[1] == estimator.n_features_in_:
        return encoding.filled(X)
    return X


def _by_name(estimator: BaseEstimator, X: Any, names: list[str]) -> Any:
    """The matrix of annotated data, with the columns that the estimator was fitted on."""
    matrix = as_input(X)
    wanted = list(estimator.feature_names_in_)
    unique = unique_names(names)
    if unique == wanted:
        return matrix

    if len(set(names)) < len(names):
        raise InputError(
            "Some columns share a name, so they cannot be matched in another order. Call "
            "var_names_make_unique() before you reorder them."
        )
    places = find(wanted, unique, "the model was fitted on")
    if len(places) < len(unique):
        raise InputError(
            f"The model lacks {listed(sorted(set(unique) - set(wanted)))}. Leave those out, as "
            "with adata[:, model.feature_names_in_]."
        )
    if is_stored(matrix):
        # A matrix on disk must be read before its columns can be reordered.
        matrix = matrix[:]
    return matrix[:, places]


def checked_input(estimator: BaseEstimator, X: Any) -> Any:
    """`X` as `as_input` gives it, if it has the columns that the estimator was fitted on."""
    if hasattr(type(X), "var_names"):
        key = Encoding.of(_encoding_entry(estimator)).anndata_key
        if key:
            X = anndata_part(X, key)
    expects_names = hasattr(estimator, "feature_names_in_")
    names = annotated_columns(X)
    if names is not None and expects_names:
        return _encoded(estimator, _by_name(estimator, X, names))

    X = _encoded(estimator, as_pandas(X))
    converted = as_input(X)
    # A plain array needs only the right width, which is quicker to check than by scikit-learn.
    is_plain = converted is X and type(X) is np.ndarray and not expects_names
    if is_plain and X.shape[1] == getattr(estimator, "n_features_in_", None):
        return X

    try:
        validate_data(estimator, _header(X), reset=False, skip_check_array=True)
    except ValueError:
        # If an array has both a NaN and the wrong width, scikit-learn expects the NaN to be named.
        if type(X) is np.ndarray:
            check_finite(converted, 0)
        raise
    return converted


def check_row_order(X: Any, values: Any, name: str) -> None:
    """Values for the rows are matched by position, so their index must not say otherwise."""
    if is_dask(X) or is_dask(values) or not (hasattr(X, "iloc") and hasattr(values, "iloc")):
        return
    ours = X.index
    theirs = values.index
    if len(ours) != len(theirs) or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return
    if theirs.isin(ours).all() and ours.isin(theirs).all():
        raise InputError(
            f"{name} has the index of X in another order. To match its values to the rows by "
            f"label, pass {name}.loc[X.index]. To match them by position, pass {name}.to_numpy()."
        )


def checked_weights(X: Any, sample_weight: Any, rows: Rows, runner: Runner) -> Rows | None:
    """A weight for each of the `rows` that were made of `X`, or None if none was given."""
    check_row_order(X, sample_weight, "sample_weight")
    return as_weights(sample_weight, rows.n_rows, runner)


def named_rows(X: Any, runner: Runner, keep_numbers: bool = False) -> Rows:
    """The rows of `X`, with the column names that scikit-learn would record."""
    X = as_pandas(X)
    rows = as_rows(as_input(X), runner, keep_numbers)
    if not hasattr(X, "columns") and annotated_columns(X) is None:
        return rows
    probe = BaseEstimator()
    record_columns(probe, X)
    return replace(rows, column_names=recorded_names(probe))


def names_of(estimator: BaseEstimator) -> list[str]:
    """The names of the fitted columns or, if they had none, scikit-learn's x0, x1 and so on."""
    names = recorded_names(estimator)
    if names is None:
        return [f"x{number}" for number in range(estimator.n_features_in_)]
    return names
