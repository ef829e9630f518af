"""A second table, such as a sample sheet, whose columns are joined to the rows by their ids."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...data.names import counted, folded, listed
from ...data.sources import Batch, Source
from ...errors import InputError
from ...parallel.runner import Runner
from ..dataset import Dataset, Roles
from ..options import ReadOptions
from ..table import LABEL, Selection, Table
from .columns import own_ids, read_columns

_HEADING_OF_IDS = re.compile(r"(?i)#?(id|sample[ _.-]?(id|name)?|barcode)")


@dataclass(frozen=True)
class _Joined(Source):
    source: Source
    columns: Mapping[str, Any]  # Arrow arrays, with a value for each of its rows

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        start = rows.start
        joined = [name for name in labels if name in self.columns]
        for batch in self.source.batches(rows, step, [n for n in labels if n not in joined]):
            stop = start + batch.values.shape[0]
            added = {name: self.columns[name][start:stop] for name in joined}
            yield batch._replace(labels={**batch.labels, **added})
            start = stop

    def without_features(self) -> "_Joined":
        return replace(self, source=self.source.without_features())


def _whole_columns(sheet: Table, roles: Roles, runner: Runner) -> dict[str, Any]:
    dataset = sheet.read(Selection([], [], roles, is_by_name=True), runner)
    rows = np.arange(dataset.rows.n_rows)
    return {name: dataset.labels_at(name, rows, runner) for name in roles.labels}


def _texts(column: Any) -> list[str]:
    if pa.types.is_floating(column.type):  # Arrow writes a whole number without its point.
        column = column.cast(pa.string())
    return ["" if each is None else " ".join(str(each).split()) for each in column.to_pylist()]


def _key(columns: dict[str, list[str]], ids: list[str], id_name: str, source: str) -> str:
    """The sheet's column of ids: the one that is named so, or else the only one that holds them."""
    wanted = {*ids} - {""}
    n_shared = {name: len(wanted.intersection(column)) for name, column in columns.items()}
    # Numbers match row numbers and plate numbers by chance, so then a heading counts for more.
    are_numbers = all(each.isdecimal() for each in ids if each)
    possible = [name for name in columns if n_shared[name] or are_numbers]
    candidates = (
        [name for name in possible if folded(name) == folded(id_name)]
        or [name for name in possible if _HEADING_OF_IDS.fullmatch(name)]
        or [*columns]
    )
    best = max(candidates, key=n_shared.__getitem__)
    if not n_shared[best]:
        raise InputError(
            f"The data's ids are {listed(ids, 5)}, but the column {best!r} of {source} holds "
            f"{listed(columns[best], 5)}. Spell them alike, or name other ids with --id-column."
        )
    rivals = [name for name in candidates if 2 * n_shared[name] > n_shared[best]]
    if any(columns[name] != columns[best] for name in rivals):
        raise InputError(
            f"In {source}, {listed(rivals)} could each hold the ids. Rename the right one to "
            f"{id_name!r}."
        )
    return best


def _matched(ids: list[str], keys: list[str], source: str) -> tuple[Any, list[str]]:
    """The sheet's row for each id, and what is to be said of those that do not match."""
    wanted = {*ids}
    places = {key: place for place, key in enumerate(keys) if key}
    if repeated := [key for key, n in Counter(keys).items() if n > 1 and key and key in wanted]:
        raise InputError(f"{source} has several rows for {listed(repeated)}. Keep one for each id.")
    notes = []
    if absent := [each for each in dict.fromkeys(ids) if each not in places]:
        notes.append(
            f"warning: {source} has no row for {counted(len(absent), 'id')}: {listed(absent)}."
        )
    if unused := [key for key in places if key not in wanted]:
        notes.append(f"The data lacks {counted(len(unused), 'id')} of {source}: {listed(unused)}.")
    return pa.array(map(places.get, ids), pa.int64()), notes


def _with_columns(dataset: Dataset, columns: Mapping[str, Any], places: Any) -> Dataset:
    parts = []
    for part in dataset.rows.parts:
        own = places[part.source.first_row :][: part.n_rows]
        reader = _Joined(part.source.reader, {n: each.take(own) for n, each in columns.items()})
        parts.append(replace(part, source=replace(part.source, reader=reader)))
    return replace(dataset, rows=replace(dataset.rows, parts=tuple(parts)))


def _joined(table: Table, sheet: Table, source: str, keeps_all: bool) -> Table:
    """Where both have a column of one name, it is the table's."""
    added = [name for name in sheet.names if name not in table.names]

    def read(selection: Selection, runner: Runner) -> Dataset:
        if any(place >= len(table.names) for place in selection.features):
            raise InputError(f"A column of {source} cannot be a feature. Take it out of --columns.")
        roles = selection.roles
        own = Roles(*([name for name in role if name not in added] for role in roles))
        if not own.ids:
            raise InputError("--metadata is joined on the rows' ids. Name those with --id-column.")
        dataset = table.read(selection._replace(roles=own), runner)
        ids = _texts(dataset.labels_at(own.ids[0], np.arange(dataset.rows.n_rows), runner))
        in_vectors = sheet.vector_places()
        candidates = [name for n, name in enumerate(sheet.names) if n not in in_vectors]
        written = _whole_columns(sheet, Roles(ids=candidates), runner)
        texts = {name: _texts(column) for name, column in written.items()}
        key = _key(texts, ids, own.ids[0], source)
        places, notes = _matched(ids, texts[key], source)
        if keeps_all:
            roles = roles._replace(
                kept=[*roles.kept, *(n for n in candidates if n in added and n != key)]
            )
        theirs = Roles(*([name for name in role if name in added] for role in roles))
        dataset = _with_columns(dataset, _whole_columns(sheet, theirs, runner), places)
        return replace(
            dataset, roles=roles, notes=[*dataset.notes, f"Joined {source} on {key!r}.", *notes]
        )

    first = len(table.names)
    unfit = {**table.unfit, **dict.fromkeys(range(first, first + len(added)), LABEL)}
    return table._replace(names=[*table.names, *added], read=read, unfit=unfit, n_joined=len(added))


def read_described(
    table: Table, sheet: Table | None, options: ReadOptions, runner: Runner
) -> Dataset:
    """With the sheet's columns that the flags name or, if they name none, with all of them kept."""
    if sheet is None:
        return read_columns(table, options, runner)
    named = [
        *options.keep,
        *options.categorical,
        options.weight_column,
        options.color,
        options.target,
    ]
    keeps_all = {*map(folded, sheet.names)}.isdisjoint(folded(name) for name in named if name)
    table = table._replace(ids=own_ids(table, may_be_text=True))
    return read_columns(_joined(table, sheet, str(options.metadata), keeps_all), options, runner)
