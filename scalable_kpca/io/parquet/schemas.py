"""Arrow's types: which are numbers or vectors, and one type for a column across many parts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.arrays import Array, DType
from ...errors import InputError
from ...storage.locations import Location

# This is given as the length of a vector that is missing.
NO_LENGTH = -1

_NUMBER_TESTS = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
)
_LIST_TESTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
# Spark stores a vector as a struct. Its type says whether it is dense, or else sparse.
_SPARK_FIELDS = ["type", "size", "indices", "values"]
_SPARK_SPARSE = 0
_SPARK_DENSE = 1
_TYPES_IN_MESSAGE = 3


def is_number(kind: Any) -> bool:
    return any(test(kind) for test in _NUMBER_TESTS)


def _is_spark_vector(kind: Any) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_FIELDS


def _without_extension(kind: Any) -> Any:
    return getattr(kind, "storage_type", kind)


def element_type(kind: Any) -> Any:
    """The type of the elements of a vector of numbers, or None for any other type."""
    kind = _without_extension(kind)
    if _is_spark_vector(kind):
        return pa.float64()
    is_vector = any(test(kind) for test in _LIST_TESTS) and is_number(kind.value_type)
    return kind.value_type if is_vector else None


def has_nested_numbers(kind: Any) -> bool:
    kind = _without_extension(kind)
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return any(is_number(each) or has_nested_numbers(each) for each in inner)


def plain(kind: Any) -> Any:
    """The type in which a label is handled: Arrow can do little with views and dictionaries."""
    if pa.types.is_dictionary(kind):
        return plain(kind.value_type)
    if pa.types.is_string_view(kind):
        return pa.string()
    if pa.types.is_binary_view(kind):
        return pa.binary()
    return kind


class Schemas:
    """The columns of all parts, in the order in which they first appear."""

    def __init__(self) -> None:
        # For each column, this has each of its types, with the first part that has that type.
        self.seen: dict[str, dict[Any, Location]] = {}

    def add(self, path: Location, types: Mapping[str, Any]) -> None:
        for name, kind in types.items():
            self.seen.setdefault(name, {}).setdefault(plain(kind), path)

    def kinds(self, name: str) -> Sequence[Any]:
        """The types that a column has in the parts. Null is among them only if it is alone."""
        return [kind for kind in self.seen[name] if not pa.types.is_null(kind)] or [pa.null()]

    def unified(self, name: str) -> Any:
        """One type that can hold the values of a column in every part."""
        kinds = self.kinds(name)
        try:
            schemas = [pa.schema([(name, kind)]) for kind in kinds]
            return pa.unify_schemas(schemas, promote_options="permissive")[0].type
        except pa.ArrowException as error:
            if all(map(is_number, kinds)):
                return pa.float64()
            if all(map(element_type, kinds)):
                return kinds[0]
            shown = kinds[:_TYPES_IN_MESSAGE]
            clash = ", but ".join(f"{kind} in {self.seen[name][kind]}" for kind in shown)
            raise InputError(
                f"The column {name!r} is {clash}. Write the parts with one type, or leave the "
                "column out with --exclude."
            ) from error


def numbers(column: Any, dtype: DType) -> Array:
    return column.cast(pa.from_numpy_dtype(dtype), safe=False).to_numpy(zero_copy_only=False)


def lengths(column: Any) -> Array:
    """The length of each vector in a column, or NO_LENGTH where it is missing."""
    column = getattr(column, "storage", column)
    if _is_spark_vector(column.type):
        # Only a sparse vector states its size.
        _, size, _, values = column.flatten()
        found = pc.coalesce(size, pc.list_value_length(values).cast(size.type))
    else:
        found = pc.list_value_length(column)
    return found.fill_null(NO_LENGTH).to_numpy()


def _copy_spark_vectors(column: Any, out: Array) -> None:
    """Write each vector that is present to its row of `out`, which holds zeros."""
    kind, _, indices, values = column.flatten()
    is_dense = kind.fill_null(_SPARK_SPARSE).to_numpy() == _SPARK_DENSE

    sparse_indices = indices.filter(~is_dense)
    sparse_values = values.filter(~is_dense).flatten()
    rows = np.flatnonzero(~is_dense)[pc.list_parent_indices(sparse_indices).to_numpy()]
    out[rows, sparse_indices.flatten().to_numpy()] = numbers(sparse_values, out.dtype)

    dense_values = values.filter(is_dense).flatten()
    out[is_dense] = numbers(dense_values, out.dtype).reshape(-1, out.shape[1])


def vectors(column: Any, width: int, dtype: DType) -> Array:
    """A row for each vector, all of which have this length or are missing."""
    column = getattr(column, "storage", column)
    out = np.zeros((len(column), width), dtype)
    is_present = lengths(column) >= 0
    out[~is_present] = np.nan
    if _is_spark_vector(column.type):
        _copy_spark_vectors(column, out)
    else:
        out[is_present] = numbers(column.flatten(), dtype).reshape(-1, width)
    return out
