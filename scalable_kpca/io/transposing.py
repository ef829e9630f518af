"""A file with a column for each sample."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..data.inputs import RawFile, as_matrix, stored_rows
from ..data.names import unique_names
from ..errors import InputError
from ..parallel import costs
from ..parallel.runner import Runner
from .columns import Roles
from .dataset import Dataset
from .matrices import in_memory, on_disk
from .options import ReadOptions

_SAMPLE = "sample"


def _check_first_column(dataset: Dataset, runner: Runner) -> None:
    """Wavelengths, times or the numbers of genes stand where names would."""
    values = dataset.on(runner).take(np.arange(min(dataset.rows.n_rows, 50)), runner)
    steps, is_whole = np.diff(values, axis=0), (values % 1 == 0).all(axis=0)
    is_sorted = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    is_unlike = is_sorted[0] > is_sorted[1:].any() or is_whole[0] > is_whole[1:].any()
    if len(values) > 3 and len(is_sorted) > 2 and is_unlike:
        raise InputError(
            f"The first column, {dataset.names[0]!r}, looks more like the features' names than a "
            f"sample. Pass --id-column {dataset.names[0]}, or name the samples with --columns."
        )


def transposed(dataset: Dataset, options: ReadOptions, runner: Runner, scratch: Path) -> Dataset:
    """The header becomes the ids, and the column of names, if there is one, the header."""
    for flag in ("keep", "categorical", "weight_column", "color", "target"):
        if getattr(options, flag):
            raise InputError(
                f"With --transpose only numbers are read, so --{flag.replace('_', '-')} has no "
                "column to use. Save the table with a row for each sample."
            )
    rows, names, own = dataset.rows, None, dataset.roles.unmatched
    if dataset.roles.ids:
        found = dataset.labels_at(dataset.roles.ids[0], np.arange(rows.n_rows), runner)
        names = unique_names(["" if each is None else str(each) for each in found.to_pylist()])
    elif rows.column_names is not None and not (options.columns or options.model):
        _check_first_column(dataset, runner)
    not_samples = [name for name in options.exclude if name not in own["exclude"]]
    encoding: dict[str, Any] = {"name_column": dataset.roles.ids[:1], "not_samples": not_samples}
    options = replace(options, transpose=False, id_column=(), **own)
    labels = {} if rows.column_names is None else {_SAMPLE: pa.array(dataset.names)}
    if rows.whole is not None:
        turned = in_memory(as_matrix(rows.whole.T), options, runner, "", names, labels)
    else:
        file = RawFile(
            path := scratch / "turned", 0, (rows.n_columns, rows.n_rows), rows.dtype, "F"
        )
        with path.open("wb") as out:
            for part in rows.parts:
                step = costs.BATCH_VALUES // rows.n_columns + 1
                for block, *_ in part.source.batches(slice(0, part.n_rows), step):
                    out.write(np.ascontiguousarray(block, rows.dtype).data)
        turned = on_disk(stored_rows(file, file), path, options, names, labels)
    note = f"Transposed: {rows.n_columns:,} samples of {len(turned.names):,} features."
    return replace(
        turned,
        locate=lambda row: f"sample {dataset.names[row]!r}",
        roles=Roles(ids=list(labels)),
        encoding=turned.encoding._replace(**encoding),
        notes=[*dataset.notes, note],
    )
