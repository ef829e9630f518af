"""Arrow's types: which are numbers or vectors, and one type for a column across many parts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.arrays import Array, DType
from ...errors import InputError
from ...storage.locations import Location

_NUMBERS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


def is_number(kind: Any) -> bool:
    return any(test(kind) for test in _NUMBERS)


def _is_spark_vector(kind: Any) -> bool:
    return pa.types.is_struct(kind) and [each.name for each in kind] == [
        "type",
        "size",
        "indices",
        "values",
    ]


def element_type(kind: Any) -> Any:
    """Of a vector of numbers. None for any other type."""
    kind = getattr(kind, "storage_type", kind)
    if _is_spark_vector(kind):
        return pa.float64()
    is_vector = any(test(kind) for test in _LISTS) and is_number(kind.value_type)
    return kind.value_type if is_vector else None


def has_nested_numbers(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return any(is_number(each) or has_nested_numbers(each) for each in inner)


def plain(kind: Any) -> Any:
    """The type in which a label is handled: Arrow can do little with views and dictionaries."""
    if pa.types.is_dictionary(kind):
        return plain(kind.value_type)
    if pa.types.is_string_view(kind):
        return pa.string()
    return pa.binary() if pa.types.is_binary_view(kind) else kind


class Schemas:
    """The columns of all parts, in the order in which they first appear."""

    def __init__(self) -> None:
        self.seen: dict[str, dict[Any, Location]] = {}

    def add(self, path: Location, types: Mapping[str, Any]) -> None:
        for name, kind in types.items():
            self.seen.setdefault(name, {}).setdefault(plain(kind), path)

    def kinds(self, name: str) -> Sequence[Any]:
        return [kind for kind in self.seen[name] if not pa.types.is_null(kind)] or [pa.null()]

    def unified(self, name: str) -> Any:
        kinds = self.kinds(name)
        try:
            schemas = [pa.schema([(name, kind)]) for kind in kinds]
            return pa.unify_schemas(schemas, promote_options="permissive")[0].type
        except pa.ArrowException as error:
            if all(map(is_number, kinds)):
                return pa.float64()
            if all(map(element_type, kinds)):
                return kinds[0]
            clash = ", but ".join(f"{kind} in {self.seen[name][kind]}" for kind in kinds[:3])
            raise InputError(
                f"The column {name!r} is {clash}. Write the parts with one type, or leave the "
                "column out with --exclude."
            ) from error


def numbers(column: Any, dtype: DType) -> Array:
    return column.cast(pa.from_numpy_dtype(dtype), safe=False).to_numpy(zero_copy_only=False)


def lengths(column: Any) -> Array:
    """Of each vector; -1 where it is missing."""
    column = getattr(column, "storage", column)
    if _is_spark_vector(column.type):
        _, size, _, values = column.flatten()
        return (
            pc.coalesce(size, pc.list_value_length(values).cast(size.type)).fill_null(-1).to_numpy()
        )
    return pc.list_value_length(column).fill_null(-1).to_numpy()


def vectors(column: Any, width: int, dtype: DType) -> Array:
    """A row for each vector, all of which have this length or are missing."""
    column = getattr(column, "storage", column)
    out = np.zeros((len(column), width), dtype)
    is_present = lengths(column) >= 0
    out[~is_present] = np.nan
    if _is_spark_vector(column.type):
        kind, _, indices, values = column.flatten()
        is_dense = kind.fill_null(0).to_numpy() == 1
        indices = indices.filter(~is_dense)
        stored = values.filter(~is_dense)
        rows = np.flatnonzero(~is_dense)[pc.list_parent_indices(indices).to_numpy()]
        out[rows, indices.flatten().to_numpy()] = numbers(stored.flatten(), dtype)
        column = values.filter(is_dense)
        is_present = is_dense
    out[is_present] = numbers(column.flatten(), dtype).reshape(-1, width)
    return out
