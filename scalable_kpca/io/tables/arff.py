"""Weka's ARFF, which scipy reads. Its nominal attributes are text, whatever they look like."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError
from ...parallel import costs
from ..dataset import Dataset
from ..options import ReadOptions
from ..signatures import FileSignature
from .parquet import read_parquet
from .text import as_utf8, unzipped


def read_arff(path: Path, options: ReadOptions, scratch: Path) -> Dataset:
    from scipy.io import arff

    with unzipped(path) as file:
        text = as_utf8(file.read()).decode()
    try:
        data, meta = arff.loadarff(io.StringIO(text, newline=None))
    except (
        arff.ArffError,
        NotImplementedError,
        ValueError,
        IndexError,
        StopIteration,
        csv.Error,
    ) as error:
        raise InputError(
            f"Cannot read {path} as ARFF: {str(error).rstrip('.')}. Sparse rows, string attributes "
            "and levels beyond ASCII are not supported: save it as CSV or svmlight."
        ) from error
    columns = {
        name.strip("'\""): data[name]
        if kind == "numeric"
        else pa.array(values := data[name].astype(str), mask=values == "?")
        for name, kind in zip(meta.names(), meta.types(), strict=True)
    }
    pq.write_table(pa.table(columns), copy := scratch / "arff.parquet", costs.SAMPLE_ROWS)
    dataset = read_parquet([copy], [FileSignature.of(copy)], scratch, options)
    return replace(
        dataset,
        locate=lambda row: f"row {row} (counting from 0) of {path}",
        notes=["Read as ARFF.", *dataset.notes],
    )
