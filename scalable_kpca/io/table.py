"""A file as named columns. Every reader gives one, and knows nothing of what they are for."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..data.arrays import DType
from ..data.names import find
from ..data.rows import Part, Rows
from ..data.sources import Source
from ..parallel.runner import Runner
from .dataset import Dataset, Fragment, Roles

# Why a column is no feature, where that reason is acted on; and what is said of some features.
FORMULAS = "formulas without values"
WITH_UNITS = "numbers with units"
SPELLED = "numbers as text"
LABEL = "a label; --keep copies it"
A_LIST = "a list; --columns can name it"
BOOLEAN = "True and false count as 1 and 0 in"


class Reader(NamedTuple):
    source: Source
    n_rows: int
    locate: Callable[[int], str]  # where its row with this number is in the file


def by_number(path: object, first: int = 0) -> Callable[[int], str]:
    return lambda row: f"row {first + row} (counting from 0) of {path}"


def worth_of(length: int | None, has_fractions: bool) -> float:
    """How many plain columns a column of lists counts for. Their length is None if it varies."""
    if length is None:
        return 2  # so that one column beside it is not fitted in its place
    # Lists of whole numbers are more often tokens or tags than measurements.
    return length if has_fractions else length / 4


class Selection(NamedTuple):
    """The columns that are to be read of a table."""

    features: list[int]
    names: list[str]  # of the same
    roles: Roles
    is_by_name: bool  # so that each feature must be read, even if it proves to be empty

    def dataset(
        self, readers: Sequence[Reader], dtype: DType, row_group: int | None = 1
    ) -> Dataset:
        """Of readers of these columns. With no row_group, each streams from its start."""
        starts = np.cumsum([0, *(reader.n_rows for reader in readers)]).tolist()
        parts = tuple(
            Part(Fragment(source, start), n_rows, row_group or n_rows, streams=row_group is None)
            for (source, n_rows, _), start in zip(readers, starts, strict=False)
            if n_rows
        )

        def locate(row: int) -> str:
            number = bisect_right(starts, row) - 1
            return readers[number].locate(row - starts[number])

        width = len(self.names)
        return Dataset(Rows(parts, width, dtype, width or 1), self.names, locate, self.roles)


class Table(NamedTuple):
    names: list[str]
    read: Callable[[Selection, Runner], Dataset]
    is_named: bool = True  # whether the names are the file's own
    unfit: Mapping[int, str] = {}  # why a column is no feature unless it is asked for
    remarks: Mapping[int, str] = {}  # what to say of a column if it is a feature
    vectors: Mapping[str, list[int]] = {}  # each is one name for several columns
    worth: Mapping[str, float] = {}  # of each column of nested numbers, in plain columns
    notes: Sequence[str] = ()
    ids: Sequence[str] = ()  # the column of the rows' names, where the format has one
    has_samples_as_columns: bool = False
    anndata_key: str | None = None
    n_joined: int = 0  # of its last columns, which come from another table

    def spelled(self, wanted: Sequence[str], whose: str = "") -> list[str]:
        """These names as the file spells them."""
        known = [*self.names, *self.vectors]
        return [known[n] for n in find(wanted, known, whose)] if wanted else []

    def vector_places(self) -> set[int]:
        return {place for places in self.vectors.values() for place in places}

    @property
    def own_names(self) -> list[str]:
        """Of the columns that are in the file itself."""
        return self.names[: len(self.names) - self.n_joined]

    def places(self, wanted: Sequence[str], whose: str = "") -> list[int]:
        place = {name: n for n, name in enumerate(self.names)} if wanted else {}
        spelled = self.spelled(wanted, whose)
        return [n for name in spelled for n in self.vectors.get(name) or [place[name]]]
