"""A file with a column for each sample."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..data.inputs import RawFile, as_matrix, stored_rows
from ..errors import InputError
from ..parallel import costs
from ..parallel.atomic import naming_a_full_disk
from ..parallel.runner import Runner
from .arrays import in_memory, on_disk
from .columns import Roles, unique_names
from .dataset import Dataset
from .options import ReadOptions

_SAMPLE = "sample"


def transposed(dataset: Dataset, options: ReadOptions, runner: Runner, scratch: Path) -> Dataset:
    """The header becomes the ids, and the column of names, if there is one, the header."""
    if options.keep or options.categorical or options.weight_column or options.color:
        raise InputError(
            "With --transpose only numbers are read, so --keep, --categorical, --weight-column and "
            "--color have no column to use. Save the table with a row for each sample."
        )
    rows, names, own = dataset.rows, None, dataset.roles.unmatched
    if dataset.roles.ids:
        found = dataset.labels_at(dataset.roles.ids[0], np.arange(rows.n_rows), runner)
        names = unique_names(["" if each is None else str(each) for each in found.to_pylist()])
    options = replace(options, transpose=False, id_column=(), **own)
    labels = {} if rows.column_names is None else {_SAMPLE: pa.array(dataset.names)}
    if rows.whole is not None:
        turned = in_memory(as_matrix(rows.whole.T), options, runner, "", names, labels)
    else:
        file = RawFile(str(scratch / "turned"), 0, (rows.n_columns, rows.n_rows), rows.dtype, "F")
        with naming_a_full_disk(scratch), open(file.path, "wb") as out:
            for part in rows.parts:
                step = costs.BATCH_VALUES // rows.n_columns + 1
                for block in part.source.in_steps(slice(0, part.n_rows), step):
                    out.write(np.ascontiguousarray(block, rows.dtype).data)
        turned = on_disk(stored_rows(file, file), Path(file.path), options, names, labels)
    note = f"Transposed: {rows.n_columns:,} samples of {len(turned.names):,} features."
    return replace(
        turned,
        locate=lambda row: f"sample {dataset.names[row]!r}",
        roles=Roles(ids=list(labels)),
        notes=[*dataset.notes, note],
    )
