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

# These reasons why a column is no feature have names, since other modules act on them.
FORMULAS = "formulas without values"
WITH_UNITS = "numbers with units"
SPELLED = "numbers as text"
LABEL = "a label; --keep copies it"
A_LIST = "a list; --columns can name it"
# This remark is made about features that hold booleans.
BOOLEAN = "True and false count as 1 and 0 in"

# Lists of varying length outweigh one plain column, so that it is not fitted in their place.
_WORTH_OF_RAGGED_LISTS = 2
# Lists of whole numbers are more often tokens or tags than measurements, so they count for less.
_WORTH_OF_WHOLE_NUMBER = 1 / 4


class Reader(NamedTuple):
    """One part of a table. `locate` says where its row with a given number is in the file."""

    source: Source
    n_rows: int
    locate: Callable[[int], str]


def by_number(path: object, first: int = 0) -> Callable[[int], str]:
    return lambda row: f"row {first + row} (counting from 0) of {path}"


def worth_of(length: int | None, has_fractions: bool) -> float:
    """How many plain columns a column of lists counts for. Their length is None if it varies."""
    if length is None:
        return _WORTH_OF_RAGGED_LISTS
    return length if has_fractions else length * _WORTH_OF_WHOLE_NUMBER


class Selection(NamedTuple):
    """The columns that are to be read of a table.

    Attributes
    ----------
    features, names
        The places of the features in the table, and their names.
    is_by_name
        Whether the features were asked for by name. Then each is read, even if it is empty.
    """

    features: list[int]
    names: list[str]
    roles: Roles
    is_by_name: bool

    def dataset(
        self, readers: Sequence[Reader], dtype: DType, row_group: int | None = 1
    ) -> Dataset:
        """Join readers of these columns. With no `row_group`, each streams from its start."""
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
    """The columns of a file, and a function that reads a selection of them.

    Attributes
    ----------
    is_named
        Whether the names come from the file. Otherwise they are made up.
    unfit
        By place, why a column is no feature unless it is asked for.
    remarks
        By place, what to say of a column if it is a feature.
    vectors
        For each name that stands for several columns, their places.
    worth
        For each column of nested numbers, how many plain columns it counts for.
    ids
        The column of the rows' names, where the format has one.
    n_joined
        How many of the last columns come from another table.
    """

    names: list[str]
    read: Callable[[Selection, Runner], Dataset]
    is_named: bool = True
    unfit: Mapping[int, str] = {}
    remarks: Mapping[int, str] = {}
    vectors: Mapping[str, list[int]] = {}
    worth: Mapping[str, float] = {}
    notes: Sequence[str] = ()
    ids: Sequence[str] = ()
    has_samples_as_columns: bool = False
    anndata_key: str | None = None
    n_joined: int = 0

    def spelled(self, wanted: Sequence[str], whose: str = "") -> list[str]:
        """These names as the file spells them. An error says `whose` names they are."""
        if not wanted:
            return []
        known = [*self.names, *self.vectors]
        return [known[place] for place in find(wanted, known, whose)]

    def vector_places(self) -> set[int]:
        return {place for places in self.vectors.values() for place in places}

    @property
    def names_in_file(self) -> list[str]:
        """The names of the columns that were not joined from another table."""
        return self.names[: len(self.names) - self.n_joined]

    def places(self, wanted: Sequence[str], whose: str = "") -> list[int]:
        """The places of the columns with these names. A vector's name gives all of its places."""
        if not wanted:
            return []
        place_of = {name: place for place, name in enumerate(self.names)}
        places = []
        for name in self.spelled(wanted, whose):
            places += self.vectors.get(name) or [place_of[name]]
        return places
