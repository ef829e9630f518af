"""A second table, such as a sample sheet, whose columns are joined to the rows by their ids."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ...data.names import counted, folded, listed
from ...data.sources import Batch, Source
from ...errors import InputError
from ...parallel.runner import Runner
from ..dataset import Dataset, Roles
from ..options import ReadOptions
from ..table import LABEL, Selection, Table
from .columns import default_ids, read_columns

_HEADING_OF_IDS = re.compile(r"(?i)#?(id|sample[ _.-]?(id|name)?|barcode)")


@dataclass(frozen=True)
class _Joined(Source):
    """A source with more labels. The `columns` are Arrow arrays with a value for each row."""

    source: Source
    columns: Mapping[str, Any]

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        start = rows.start
        joined = [name for name in labels if name in self.columns]
        others = [name for name in labels if name not in self.columns]
        for batch in self.source.batches(rows, step, others):
            stop = start + batch.values.shape[0]
            added = {name: self.columns[name][start:stop] for name in joined}
            yield batch._replace(labels={**batch.labels, **added})
            start = stop

    def without_features(self) -> "_Joined":
        return replace(self, source=self.source.without_features())


def _whole_columns(sheet: Table, roles: Roles, runner: Runner) -> dict[str, Any]:
    dataset = sheet.read(Selection([], [], roles, is_by_name=True), runner)
    return {name: dataset.all_labels(name, runner) for name in roles.labels}


def _texts(column: Any) -> list[str]:
    # Arrow writes a whole number without its point, so that 7.0 matches the id 7.
    if pa.types.is_floating(column.type):
        column = column.cast(pa.string())
    return ["" if each is None else " ".join(str(each).split()) for each in column.to_pylist()]


def _key(columns: dict[str, list[str]], ids: list[str], id_name: str, source: str) -> str:
    """The sheet's column of ids: the one that is named so, or else the only one that holds them."""
    wanted = set(ids) - {""}
    n_shared = {name: len(wanted.intersection(column)) for name, column in columns.items()}
    # Numbers match row numbers and plate numbers by chance, so then a heading counts for more.
    are_numbers = all(each.isdecimal() for each in ids if each)
    possible = [name for name in columns if n_shared[name] or are_numbers]
    named_alike = [name for name in possible if folded(name) == folded(id_name)]
    named_as_ids = [name for name in possible if _HEADING_OF_IDS.fullmatch(name)]
    candidates = named_alike or named_as_ids or list(columns)

    best = max(candidates, key=lambda name: n_shared[name])
    if not n_shared[best]:
        raise InputError(
            f"The data's ids are {listed(ids, 5)}, but the column {best!r} of {source} holds "
            f"{listed(columns[best], 5)}. Spell them alike, or name other ids with --id-column."
        )
    rivals = [name for name in candidates if n_shared[name] > n_shared[best] / 2]
    if any(columns[name] != columns[best] for name in rivals):
        raise InputError(
            f"In {source}, {listed(rivals)} could each hold the ids. Rename the right one to "
            f"{id_name!r}."
        )
    return best


def _matched(ids: list[str], keys: list[str], source: str) -> tuple[Any, list[str]]:
    """The sheet's row for each id, and what is to be said of those that do not match."""
    wanted = set(ids)
    places = {key: place for place, key in enumerate(keys) if key}
    repeated = [key for key, count in Counter(keys).items() if count > 1 and key and key in wanted]
    if repeated:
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
    """The dataset with these columns of the sheet. `places` has the sheet's row for each row."""
    parts = []
    for part in dataset.rows.parts:
        start = part.source.first_row
        in_sheet = places[start : start + part.n_rows]
        joined = {name: column.take(in_sheet) for name, column in columns.items()}
        fragment = replace(part.source, reader=_Joined(part.source.reader, joined))
        parts.append(replace(part, source=fragment))
    return replace(dataset, rows=replace(dataset.rows, parts=tuple(parts)))


def _roles_where(roles: Roles, is_wanted: Callable[[str], bool]) -> Roles:
    return Roles._make([name for name in role if is_wanted(name)] for role in roles)


def _joined(table: Table, sheet: Table, source: str, keeps_all: bool) -> Table:
    """The table with the sheet's columns added. Where both have a name, the table's is used."""
    added = [name for name in sheet.names if name not in table.names]

    def read(selection: Selection, runner: Runner) -> Dataset:
        if any(place >= len(table.names) for place in selection.features):
            raise InputError(f"A column of {source} cannot be a feature. Take it out of --columns.")
        roles = selection.roles
        table_roles = _roles_where(roles, lambda name: name not in added)
        if not table_roles.ids:
            raise InputError("--metadata is joined on the rows' ids. Name those with --id-column.")
        dataset = table.read(selection._replace(roles=table_roles), runner)
        id_name = table_roles.ids[0]
        ids = _texts(dataset.all_labels(id_name, runner))

        in_vectors = sheet.vector_places()
        candidates = [name for place, name in enumerate(sheet.names) if place not in in_vectors]
        written = _whole_columns(sheet, Roles(ids=candidates), runner)
        texts = {name: _texts(column) for name, column in written.items()}
        key = _key(texts, ids, id_name, source)
        places, notes = _matched(ids, texts[key], source)

        if keeps_all:
            others = [name for name in candidates if name in added and name != key]
            roles = roles._replace(kept=[*roles.kept, *others])
        sheet_roles = _roles_where(roles, lambda name: name in added)
        dataset = _with_columns(dataset, _whole_columns(sheet, sheet_roles, runner), places)
        notes = [*dataset.notes, f"Joined {source} on {key!r}.", *notes]
        return replace(dataset, roles=roles, notes=notes)

    first = len(table.names)
    unfit = {**table.unfit, **dict.fromkeys(range(first, first + len(added)), LABEL)}
    return table._replace(names=[*table.names, *added], read=read, unfit=unfit, n_joined=len(added))


def read_described(
    table: Table, sheet: Table | None, options: ReadOptions, runner: Runner
) -> Dataset:
    """Read the table with those columns of the sheet that flags name or, if none, with all."""
    if sheet is None:
        return read_columns(table, options, runner)
    named = [
        *options.keep,
        *options.categorical,
        options.weight_column,
        options.color,
        options.target,
    ]
    in_sheet = {folded(name) for name in sheet.names}
    keeps_all = not any(folded(name) in in_sheet for name in named if name)
    table = table._replace(ids=default_ids(table, may_be_text=True))
    return read_columns(_joined(table, sheet, str(options.metadata), keeps_all), options, runner)
