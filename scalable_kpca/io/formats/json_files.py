"""JSON: a BIOM table, a list of rows, or a row on each line. All are read whole."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ...errors import InputError
from ...storage.disk import Disk
from ...storage.locations import Location
from ..options import ReadOptions
from ..parquet.reader import read_as_parquet
from ..plain_text import unzipped
from ..table import Table
from .annotations import Annotations
from .matrices import annotated, in_memory

_BIOM_FIELDS = {"rows", "columns", "data", "matrix_type"}


def _document(path: Location) -> Any:
    """The file's one JSON value, or the list of its values if it has one on each line."""
    with unzipped(path) as file:
        text = file.read()
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise ValueError(f"it is not valid JSON ({error})") from error
    return [json.loads(line) for line in text.splitlines() if line.strip()]


def _biom(document: dict[str, Any], path: Location) -> Table:
    taxa = document["rows"]
    samples = document["columns"]
    X = np.array(document["data"], float)
    if document["matrix_type"] == "sparse":
        rows, columns, counts = X.reshape(-1, 3).T
        places = rows.astype(int), columns.astype(int)
        X = sparse.coo_matrix((counts, places), (len(taxa), len(samples)))

    described = pa.array([sample.get("metadata") or {} for sample in samples])
    labels = {"sample": pa.array([str(sample["id"]) for sample in samples])}
    labels |= {field.name: described.field(field.name) for field in described.type}
    return annotated(X.T, path, Annotations([str(taxon["id"]) for taxon in taxa], labels))


def read_json(path: Location, options: ReadOptions, scratch: Path) -> Table:
    document = _document(path)
    if isinstance(document, dict) and document.keys() >= _BIOM_FIELDS:
        return _biom(document, path)

    row_types = {type(row) for row in document} if isinstance(document, list) else set()
    if row_types == {list}:
        return in_memory(np.array(document, float), path)
    if row_types != {dict}:
        raise InputError(
            f"{path} is JSON, but neither a list of rows nor a BIOM table. Convert its table, as "
            "with pandas.read_json(...).to_parquet(...)."
        )
    try:
        rows = pa.Table.from_struct_array(pa.array(document))
        return read_as_parquet(rows, Disk(scratch, path.name), options)
    except pa.ArrowException as error:
        raise InputError(
            f"{path} is JSON whose rows do not form a table: {error}. Give each field one type."
        ) from error
