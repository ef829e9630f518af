"""A table with a column for each sample, turned into one with a row for each."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...data.inputs import RawFile, stored_rows
from ...data.names import folded, unique_names
from ...errors import InputError
from ...parallel import costs
from ...parallel.runner import Runner
from ...storage.disk import Disk
from ..dataset import Dataset
from ..formats.matrices import in_memory, on_disk
from ..options import ReadOptions
from ..table import Table
from .columns import ID_NAME, read_columns, unfit_by_default
from .metadata import read_described


def _check_first_column(dataset: Dataset, runner: Runner) -> None:
    """Wavelengths, times or the numbers of genes stand where names would."""
    values = dataset.on(runner).take(np.arange(min(dataset.rows.n_rows, 50)), runner)
    steps = np.diff(values, axis=0)
    is_whole = (values % 1 == 0).all(axis=0)
    is_sorted = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    is_unlike = is_sorted[0] > is_sorted[1:].any() or is_whole[0] > is_whole[1:].any()
    if len(values) > 3 and len(is_sorted) > 2 and is_unlike:
        raise InputError(
            f"The first column, {dataset.names[0]!r}, looks more like the features' names than a "
            f"sample. Pass --id-column {dataset.names[0]}, or name the samples with --columns."
        )


def _turned(samples: Dataset, runner: Runner, path: Disk) -> Table:
    """The header becomes the ids, and the column of names, if there is one, the header."""
    rows = samples.rows
    names = None
    for column in samples.roles.ids[:1]:
        found = samples.labels_at(column, np.arange(rows.n_rows), runner).to_pylist()
        names = unique_names(["" if each is None else str(each) for each in found])
    labels = {} if rows.column_names is None else {"sample": pa.array(samples.names)}
    if rows.whole is not None:
        return in_memory(rows.whole.T, "", names, labels)
    with path.open("wb") as out:
        for part in rows.parts:
            step = costs.BATCH_VALUES // rows.n_columns + 1
            for block, *_ in part.source.batches(slice(0, part.n_rows), step):
                out.write(np.ascontiguousarray(block, rows.dtype).data)
    file = RawFile(path, 0, (rows.n_columns, rows.n_rows), rows.dtype, "F")
    return on_disk(stored_rows(file, file), path, names, labels)


def _check_labels(options: ReadOptions, sheet: Table | None) -> None:
    for flag in ("keep", "categorical", "weight_column", "color", "target"):
        if getattr(options, flag) and sheet is None and not options.labels_are_optional:
            raise InputError(
                f"With --transpose only numbers are read, so --{flag.replace('_', '-')} has no "
                "column to use. Pass a table that describes the samples as --metadata."
            )


def is_transposed(table: Table, options: ReadOptions) -> bool:
    if options.transpose is not None:
        return options.transpose
    if (model := options.model) is None:
        return table.has_samples_as_columns and not options.holds_distances
    if model.names and (table.has_samples_as_columns or table.ids):
        # Formats differ in which way round they are, so the model's names must tell.
        are_rows = {*map(folded, model.names)}.isdisjoint(map(folded, table.names))
        return are_rows and (table.has_samples_as_columns or model.encoding.transpose)
    return model.encoding.transpose


def read_transposed(
    table: Table, options: ReadOptions, runner: Runner, scratch: Path, sheet: Table | None
) -> Dataset:
    """A flag's names mean samples where the header has them, and otherwise features."""
    _check_labels(options, sheet)
    header = {*map(folded, table.names)}
    earlier = options.model and options.model.encoding
    chosen = options.columns if header.issuperset(map(folded, options.columns or ())) else None
    not_samples, name_column = (
        [name for name in names if folded(name) in header]
        for names in (
            (*options.exclude, *(earlier.not_samples if earlier else ())),
            earlier.name_column if earlier else (),
        )
    )
    # Numbers can name the features too, and a column of text is then only a description.
    unfit = table.unfit if chosen else unfit_by_default(table, {*table.places(not_samples)})
    texts = sorted({*unfit} - table.vector_places())
    guessed = [
        *table.ids,
        *filter(ID_NAME.search, table.names[:1]),
        *(table.names[n] for n in texts),
    ]
    name_column = [*options.id_column] or name_column or guessed[:1]
    wanted = ReadOptions(columns=chosen, exclude=not_samples, id_column=name_column)
    samples = read_columns(table, wanted, runner)
    if table.is_named and not (name_column or options.columns or options.model):
        _check_first_column(samples, runner)
    turned = _turned(samples, runner, Disk(scratch, "turned"))
    features = replace(
        options,
        columns=None if chosen else options.columns,
        exclude=[name for name in options.exclude if name not in not_samples],
        id_column=turned.names[-1:] * table.is_named,
    )
    dataset = read_described(turned, sheet, features, runner)
    note = f"Transposed: {len(samples.names):,} samples of {len(dataset.names):,} features."
    return replace(
        dataset,
        locate=lambda row: f"sample {samples.names[row]!r}",
        encoding=dataset.encoding._replace(
            transpose=True, name_column=samples.roles.ids[:1], not_samples=not_samples
        ),
        notes=[*samples.notes, note, *dataset.notes],
    )
