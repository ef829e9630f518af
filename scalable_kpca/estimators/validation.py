"""scikit-learn's bookkeeping of column names and counts, for every kind of input."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ..data.arrays import FLOAT32, FLOAT64, Array, DType, is_tensor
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
    numeric_values,
)
from ..data.names import find, listed, unique_names
from ..data.rows import Rows
from ..errors import InputError
from ..model.encoding import Encoding
from ..model.fitting.description import output_dtype
from ..parallel.runner import Runner


def _header(X: Any) -> Any:
    """Something with the columns of `X`, which scikit-learn can inspect without reading data."""
    names = X.column_names if isinstance(X, Rows) else annotated_columns(X)
    if names is not None:
        import pandas as pd

        unique = names if isinstance(X, Rows) else unique_names(names)
        return pd.DataFrame(np.empty((1, len(names))), columns=[*unique])
    if isinstance(X, Rows):
        return np.empty((1, X.n_columns))
    if is_dask(X):
        return (
            X._meta_nonempty if hasattr(X, "columns") else np.empty((1, as_dask_array(X).shape[1]))
        )
    return np.empty((1, *X.shape[1:])) if is_stored(X) else as_pandas(X)


def as_input(X: Any) -> Any:
    """`X` as a matrix, unless it is to be read in blocks. Its values are checked later."""
    if isinstance(X, Rows) or (isinstance(X, np.memmap) and X.ndim == 2) or is_stored(X):
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in (FLOAT32, FLOAT64):
        return X  # as `check_array` would, but that takes longer than a row's scores
    if annotated_columns(X) is not None:
        matrix = annotated_matrix(X)
        # A view of an AnnData object gives its own subclass of array.
        return as_input(np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix)
    if is_dask(X):
        return as_dask_array(X)
    if "ml_dtypes" in str(getattr(getattr(X, "dtype", None), "type", "")):
        X = np.asarray(X, np.float32)  # numpy takes bfloat16 and its like for raw bytes.
    X = from_tensor(X) if is_tensor(X) else as_pandas(X)
    check_unmasked(X)
    try:
        return check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    except (ValueError, TypeError):
        if hasattr(X, "select_dtypes"):
            check_numeric_columns(X)
        raise


def record_columns(estimator: BaseEstimator, X: Any) -> None:
    validate_data(estimator, _header(X), reset=True, skip_check_array=True)


def _encoded(estimator: Any, X: Any) -> Any:
    """Of a data frame like a command's file: the columns, levels and fill values that it took.

    An array has the model's features already, but may have its markers and gaps too.
    """
    if not (entry := getattr(estimator, "estimator_", estimator).encoding_):
        return X
    if not hasattr(X, "iloc"):
        X = as_input(X)
        is_array = isinstance(X, np.ndarray) or is_dask(X)
        is_alike = is_array and X.shape[1] == estimator.n_features_in_
        return Encoding.of(entry).filled(X) if is_alike else X
    names = getattr(estimator, "feature_names_in_", None)
    encode = partial(Encoding.of(entry).applied_to, names=None if names is None else [*names])
    return X.map_partitions(encode, meta=encode(X._meta)) if is_dask(X) else encode(X)


def _by_name(estimator: Any, X: Any, names: list[str]) -> Any:
    """The matrix of annotated data, with the columns that the estimator was fitted on."""
    matrix = as_input(X)
    wanted = [*estimator.feature_names_in_]
    has_repeats = len({*names}) < len(names)
    if (names := unique_names(names)) != wanted:
        if has_repeats:
            raise InputError(
                "Some columns share a name, so they cannot be matched in another order. Call "
                "var_names_make_unique() before you reorder them."
            )
        places = find(wanted, names, "the model was fitted on")
        if len(places) < len(names):
            raise InputError(
                f"The model lacks {listed(sorted({*names} - {*wanted}))}. Leave those out, as "
                "with adata[:, model.feature_names_in_]."
            )
        matrix = (matrix[:] if is_stored(matrix) else matrix)[:, places]
    return _encoded(estimator, matrix)


def checked_input(estimator: BaseEstimator, X: Any) -> Any:
    """`X` as `as_input` gives it, if it has the columns that the estimator was fitted on."""
    if hasattr(type(X), "var_names"):
        key = Encoding.of(getattr(estimator, "estimator_", estimator).encoding_).anndata_key
        X = anndata_part(X, key) if key else X
    if (names := annotated_columns(X)) is not None and hasattr(estimator, "feature_names_in_"):
        return _by_name(estimator, X, names)
    converted = as_input(X := _encoded(estimator, as_pandas(X)))
    is_plain = (
        converted is X and type(X) is np.ndarray and not hasattr(estimator, "feature_names_in_")
    )
    if is_plain and X.shape[1] == getattr(estimator, "n_features_in_", None):
        return X
    try:
        validate_data(estimator, _header(X), reset=False, skip_check_array=True)
    except ValueError:
        if type(X) is np.ndarray:  # of the two faults, scikit-learn names a NaN first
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


def _output_kind(estimator: BaseEstimator) -> str:
    chosen = getattr(estimator, "_sklearn_output_config", {}).get("transform")
    return chosen or get_config()["transform_output"]


def for_output(estimator: BaseEstimator, scores: Any) -> Any:
    """A data frame from `set_output` is not lazy, and polars cannot compute a dask array itself."""
    return scores.compute() if is_dask(scores) and _output_kind(estimator) != "default" else scores


def keeps_dask_index(estimator: BaseEstimator, X: Any) -> bool:
    """Whether pandas output is wanted of a dask dataframe, whose index scikit-learn would drop."""
    return is_dask(X) and hasattr(X, "columns") and _output_kind(estimator) == "pandas"


def with_dask_index(transform: Callable[[Any], Any], X: Any) -> Any:
    """Scores and index from one computation: after a shuffle, the next has another order."""
    import dask.array as da
    import pandas as pd
    from dask.base import compute
    from dask.delayed import delayed

    parts = X.to_delayed()
    like = as_dask_array(X)
    values = [delayed(numeric_values)(part, like.dtype) for part in parts]
    blocks = [da.from_delayed(each, (np.nan, like.shape[1]), like.dtype) for each in values]
    scores = transform(da.concatenate(blocks)).to_delayed(optimize_graph=False)
    indexes, results = compute([part.index for part in parts], list(scores.ravel()))
    return pd.DataFrame(np.concatenate(results), index=indexes[0].append(indexes[1:]))


def like_dask_input(scores: Array, rows: Rows) -> Any:
    """Scores that are already known, as a dask array with a block for each part of the input."""
    import dask.array as da

    chunks = tuple(part.n_rows for part in rows.parts), scores.shape[1]
    return da.from_array(scores, chunks, name=False)


def result_dtype(X: Any) -> DType:
    return output_dtype(getattr(X, "dtype", FLOAT64))


def named_rows(X: Any, runner: Runner, keep_numbers: bool = False) -> Rows:
    rows = as_rows(as_input(X := as_pandas(X)), runner, keep_numbers)
    probe = BaseEstimator()
    if not hasattr(X, "columns") and annotated_columns(X) is None:
        return rows
    record_columns(probe, X)
    names = getattr(probe, "feature_names_in_", None)
    return replace(rows, column_names=None if names is None else list(names))


def names_of(estimator: Any) -> list[str]:
    """Of the columns, or scikit-learn's stand-ins for them."""
    stand_ins = (f"x{number}" for number in range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", stand_ins))
