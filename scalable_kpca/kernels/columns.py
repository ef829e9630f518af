"""Which columns a kernel sees, and in what units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, is_tensor
from ..data.inputs import check_unmasked
from ..errors import InputError


def positions_of(columns: Any, names: Sequence[Any] | None, n_columns: int) -> list[int]:
    """From names, positions, a slice of positions or a mask."""
    check_unmasked(columns, "columns")
    wanted = (
        columns
        if isinstance(columns, slice)
        else np.atleast_1d(np.asarray(columns, object)).tolist()
    )
    if isinstance(wanted, list) and (text := [each for each in wanted if isinstance(each, str)]):
        places = {name: place for place, name in enumerate(() if names is None else names)}
        if absent := [name for name in text if name not in places]:
            raise InputError(
                f"The kernel's columns include {absent[0]!r}, which X does not name. Pass a data "
                "frame that has it, or give positions."
            )
        wanted = [places[each] if isinstance(each, str) else each for each in wanted]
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
    check_unmasked(X)
    if columns is not None:
        names = getattr(X, "columns", None)
        X = X if sparse.issparse(X) or is_tensor(X) else np.asarray(X)
        X = (X.tocsr() if sparse.issparse(X) else X)[:, positions_of(columns, names, X.shape[1])]
    if length_scale is None:
        return X
    factors = 1 / checked_scales(length_scale, np.shape(X)[1])
    if sparse.issparse(X):
        return sparse.csr_matrix(X.multiply(factors))
    return X * X.new_tensor(factors) if is_tensor(X) else np.asarray(X) * factors
