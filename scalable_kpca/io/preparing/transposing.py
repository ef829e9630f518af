"""A table with a column for each sample, turned into one with a row for each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...data.arrays import Array
from ...data.inputs import RawFile, stored_rows
from ...data.names import folded, unique_names
from ...errors import InputError
from ...model.encoding import Encoding
from ...parallel.runner import Runner
from ...storage.disk import Disk
from ..dataset import Dataset
from ..formats.matrices import in_memory, on_disk
from ..options import ReadOptions
from ..table import Table
from .columns import ID_NAME, read_columns, unfit_by_default
from .metadata import read_described

_SAMPLE_ROWS = 50
# In a smaller table than this, the first column could be unlike the others by chance.
_LEAST_ROWS = 4
_LEAST_COLUMNS = 3


def _is_only_first(holds: Array) -> bool:
    return bool(holds[0] and not holds[1:].any())


def _check_first_column(dataset: Dataset, runner: Runner) -> None:
    """Refuse a first column of wavelengths, times or numbers of genes, which names the features."""
    values = dataset.on(runner).take(np.arange(min(dataset.rows.n_rows, _SAMPLE_ROWS)), runner)
    steps = np.diff(values, axis=0)
    is_whole = (values % 1 == 0).all(axis=0)
    is_sorted = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    is_unlike = _is_only_first(is_sorted) or _is_only_first(is_whole)
    n_rows, n_columns = values.shape
    if n_rows >= _LEAST_ROWS and n_columns >= _LEAST_COLUMNS and is_unlike:
        raise InputError(
            f"The first column, {dataset.names[0]!r}, looks more like the features' names than a "
            f"sample. Pass --id-column {dataset.names[0]}, or name the samples with --columns."
        )


def _transposed(samples: Dataset, runner: Runner, path: Disk) -> Table:
    """The transpose, whose ids are the old header, and whose header is the old column of names."""
    rows = samples.rows
    names = None
    if samples.roles.ids:
        found = samples.all_labels(samples.roles.ids[0], runner).to_pylist()
        names = unique_names(["" if each is None else str(each) for each in found])
    labels = {} if rows.column_names is None else {"sample": pa.array(samples.names)}
    if rows.whole is not None:
        return in_memory(rows.whole.T, "", names, labels)

    # A matrix that is written row by row is its transpose in Fortran order.
    with path.open("wb") as out:
        for values in samples.values_in_batches():
            out.write(np.ascontiguousarray(values, rows.dtype).data)
    file = RawFile(path, 0, (rows.n_columns, rows.n_rows), rows.dtype, "F")
    return on_disk(stored_rows(file, file), path, names, labels)


def _check_labels(options: ReadOptions, sheet: Table | None) -> None:
    if sheet is not None or options.labels_are_optional:
        return
    for flag in ("keep", "categorical", "weight_column", "color", "target"):
        if getattr(options, flag):
            raise InputError(
                f"With --transpose only numbers are read, so --{flag.replace('_', '-')} has no "
                "column to use. Pass a table that describes the samples as --metadata."
            )


def is_transposed(table: Table, options: ReadOptions) -> bool:
    if options.transpose is not None:
        return options.transpose
    model = options.model
    if model is None:
        return table.has_samples_as_columns and not options.holds_distances
    if model.names and (table.has_samples_as_columns or table.ids):
        # Formats differ in which way round they are, so the model's names must tell.
        header = {folded(name) for name in table.names}
        if any(folded(name) in header for name in model.names):
            return False
        return table.has_samples_as_columns or model.encoding.transpose
    return model.encoding.transpose


def _guessed_name_column(table: Table, unfit: Mapping[int, str]) -> list[str]:
    """The column that seems to name the features, if there is one."""
    if table.ids:
        return [table.ids[0]]
    # Numbers can name the features too, and a column of text is then only a description.
    if table.names and ID_NAME.search(table.names[0]):
        return [table.names[0]]
    texts = set(unfit) - table.vector_places()
    return [table.names[min(texts)]] if texts else []


def _options_for_samples(table: Table, options: ReadOptions) -> ReadOptions:
    """The options for the table as it is in the file, where each column is a sample."""
    header = {folded(name) for name in table.names}
    of_model = options.model.encoding if options.model else Encoding()

    def in_header(names: Sequence[str]) -> list[str]:
        return [name for name in names if folded(name) in header]

    are_samples = all(folded(name) in header for name in options.columns or ())
    chosen = options.columns if are_samples else None
    not_samples = in_header([*options.exclude, *of_model.not_samples])
    unfit = table.unfit if chosen else unfit_by_default(table, set(table.places(not_samples)))
    name_column = (
        list(options.id_column)
        or in_header(of_model.name_column)
        or _guessed_name_column(table, unfit)
    )
    return ReadOptions(columns=chosen, exclude=not_samples, id_column=name_column)


def read_transposed(
    table: Table, options: ReadOptions, runner: Runner, scratch: Path, sheet: Table | None
) -> Dataset:
    """Read a table whose columns are the samples.

    The names in a flag mean samples where the header has them, and otherwise features.
    """
    _check_labels(options, sheet)
    for_samples = _options_for_samples(table, options)
    samples = read_columns(table, for_samples, runner)
    if table.is_named and not (for_samples.id_column or options.columns or options.model):
        _check_first_column(samples, runner)

    transposed = _transposed(samples, runner, Disk(scratch, "turned"))
    for_features = replace(
        options,
        columns=None if for_samples.columns else options.columns,
        exclude=[name for name in options.exclude if name not in for_samples.exclude],
        # The old header is the last column of the transpose.
        id_column=transposed.names[-1:] if table.is_named else [],
    )
    dataset = read_described(transposed, sheet, for_features, runner)

    encoding = dataset.encoding._replace(
        transpose=True, name_column=samples.roles.ids[:1], not_samples=for_samples.exclude
    )
    note = f"Transposed: {len(samples.names):,} samples of {len(dataset.names):,} features."
    return replace(
        dataset,
        locate=lambda row: f"sample {samples.names[row]!r}",
        encoding=encoding,
        notes=[*samples.notes, note, *dataset.notes],
    )
