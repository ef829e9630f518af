"""Arrays whose stored numbers are not their values, by the conventions of netCDF and xarray."""

import base64
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .arrays import FLOAT32, FLOAT64, Array, DType

# netCDF leaves one of these where nothing was written, even in a variable that has no _FillValue.
_NETCDF_FILLS = (9.969209968386869e36, -32767, 65535, -(2**31) + 1, 2**32 - 1, -(2**63) + 2)


class Packing(NamedTuple):
    missing: Array
    scale: Array
    offset: Array
    dtype: DType


def _numbers(attribute: Any) -> Array:
    # In zarr 3, xarray writes a float in base64.
    if isinstance(attribute, str) and attribute.endswith("="):
        return np.frombuffer(base64.b64decode(attribute), "<f8")
    return np.ravel(attribute).astype(float)


def _attributes(array: Any) -> dict[str, Any]:
    """The attributes of an array, with its _FillValue even if that is kept elsewhere."""
    attributes = dict(getattr(array, "attrs", {}))
    is_xarray_in_zarr_2 = "_ARRAY_DIMENSIONS" in attributes
    if is_xarray_in_zarr_2 and getattr(array, "fill_value", None) is not None:
        attributes.setdefault("_FillValue", array.fill_value)

    may_be_netcdf = array.dtype.kind == "f" or "DIMENSION_LIST" in attributes
    if may_be_netcdf and getattr(array, "fillvalue", 0) in _NETCDF_FILLS:
        attributes.setdefault("_FillValue", array.fillvalue)
    return attributes


def packing_of(array: Any) -> Packing | None:
    """How to unpack an array, or None if its stored numbers are its values."""
    attributes = _attributes(array)
    if array.dtype.kind == "i" and "true" in str(attributes.get("_Unsigned")).lower():
        raise InputError("The array is marked _Unsigned. Open it with xarray, and save its values.")

    missing = np.empty(0)
    for name in ("_FillValue", "missing_value"):
        if name in attributes:
            missing = np.append(missing, _numbers(attributes[name]))
    scale = _numbers(attributes.get("scale_factor", 1))
    offset = _numbers(attributes.get("add_offset", 0))
    if np.isnan(missing).all() and (scale == 1).all() and not offset.any():
        return None

    if array.dtype.kind == "f":
        missing = missing.astype(array.dtype)
    return Packing(missing, scale, offset, FLOAT32 if array.dtype == FLOAT32 else FLOAT64)


@dataclass(frozen=True)
class Unpacked:
    source: Any
    packing: Packing

    def __getitem__(self, rows: slice) -> Array:
        stored = self.source[rows]
        missing, scale, offset, dtype = self.packing
        return np.where(np.isin(stored, missing), np.nan, stored * scale + offset).astype(dtype)
