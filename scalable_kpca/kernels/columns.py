"""Which columns a kernel sees, and in what units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, is_tensor
from ..data.inputs import check_unmasked
from ..errors import InputError


def _without_names(columns: Any, names: Sequence[Any] | None) -> Any:
    """A choice of columns as a slice or a list, with a position in place of each name."""
    if isinstance(columns, slice):
        return columns
    wanted = np.atleast_1d(np.asarray(columns, object)).tolist()
    wanted_names = [each for each in wanted if isinstance(each, str)]
    if not wanted_names:
        return wanted

    places = {} if names is None else {name: place for place, name in enumerate(names)}
    for name in wanted_names:
        if name not in places:
            raise InputError(
                f"The kernel's columns include {name!r}, which X does not name. Pass a data "
                "frame that has it, or give positions."
            )
    return [places[each] if isinstance(each, str) else each for each in wanted]


def positions_of(columns: Any, names: Sequence[Any] | None, n_columns: int) -> list[int]:
    """The positions of columns that are given as names, positions, a slice or a mask."""
    check_unmasked(columns, "columns")
    wanted = _without_names(columns, names)
    try:
        found = np.arange(n_columns)[wanted].tolist()
    except (IndexError, TypeError) as error:
        raise InputError(
            f"columns={columns!r} does not suit the {n_columns} columns of X. Give names, "
            "positions or a slice of positions."
        ) from error
    if not found or len(set(found)) < len(found):
        raise InputError(f"columns={columns!r} must choose at least one column, and none twice.")
    return found


def checked_scales(length_scale: Any, n_columns: int) -> Array:
    if hasattr(length_scale, "keys"):
        raise InputError(
            "length_scale is matched to the columns by position, not by name. Give a list, in the "
            "order of the columns."
        )
    check_unmasked(length_scale, "length_scale")
    scales = np.asarray(length_scale)
    is_valid = scales.dtype.kind in "iuf" and ((scales > 0) & np.isfinite(scales)).all()
    if not is_valid or scales.shape not in ((), (n_columns,)):
        raise InputError(
            f"length_scale must be a positive number, or one for each of the kernel's {n_columns} "
            f"columns; got {length_scale!r}."
        )
    return np.broadcast_to(scales.astype(float), n_columns)


def viewed(X: Matrix, columns: Any, length_scale: Any) -> Matrix:
    """These columns of `X`, each over its length scale. None leaves either step out."""
    check_unmasked(X)
    if columns is not None:
        names = getattr(X, "columns", None)
        if sparse.issparse(X):
            X = X.tocsr()
        elif not is_tensor(X):
            X = np.asarray(X)
        X = X[:, positions_of(columns, names, X.shape[1])]
    if length_scale is None:
        return X

    factors = 1 / checked_scales(length_scale, np.shape(X)[1])
    if sparse.issparse(X):
        return sparse.csr_matrix(X.multiply(factors))
    if is_tensor(X):
        return X * X.new_tensor(factors)
    return np.asarray(X) * factors
