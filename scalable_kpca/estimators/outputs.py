"""Giving results the type and the container that the input and `set_output` ask for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator

from ..data.arrays import FLOAT64, Array, DType
from ..data.inputs import as_dask_array, is_dask, numeric_values
from ..data.rows import Rows
from ..model.fitting.description import output_dtype


def _output_kind(estimator: BaseEstimator) -> str:
    chosen = getattr(estimator, "_sklearn_output_config", {}).get("transform")
    return chosen or get_config()["transform_output"]


def for_output(estimator: BaseEstimator, scores: Any) -> Any:
    """The scores, computed if `set_output` asks for a data frame, which cannot be lazy."""
    # polars cannot compute a dask array by itself.
    if is_dask(scores) and _output_kind(estimator) != "default":
        return scores.compute()
    return scores


def keeps_dask_index(estimator: BaseEstimator, X: Any) -> bool:
    """Whether pandas output is wanted of a dask dataframe, whose index scikit-learn would drop."""
    return is_dask(X) and hasattr(X, "columns") and _output_kind(estimator) == "pandas"


def with_dask_index(transform: Callable[[Any], Any], X: Any) -> Any:
    """The scores of a dask dataframe, as a pandas frame with its index.

    Both come from one computation, since after a shuffle each computation has another order.
    """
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
