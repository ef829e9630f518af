"""Reading squares and triangles of distances, as PHYLIP, mothur, PLINK and QIIME write them."""

from dataclasses import replace
from itertools import compress, islice, product
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...data.arrays import FLOAT64, Array
from ...data.inputs import RawFile, stored_rows
from ...data.names import folded
from ...errors import InputError
from ...parallel.spans import spans
from ...storage.locations import Location
from ..distances import looks_like_distances
from ..formats.annotations import Annotations
from ..formats.matrices import annotated
from ..options import ReadOptions
from ..table import Table
from .distance_layouts import TRIED_LINES, Lines, TextMatrix, find_matrix

# So many rows and columns are mirrored at once.
_TILE_SIZE = 1024


def _fill_gaps(matrix: Array) -> None:
    """Fill each gap from the other triangle, and each gap in the diagonal with 0."""
    # PLINK can write zeros in place of the upper triangle.
    if matrix[-1].any() and not any(row[n + 1 :].any() for n, row in enumerate(matrix)):
        for n, row in enumerate(matrix):
            row[n + 1 :] = np.nan

    np.fill_diagonal(matrix, np.nan_to_num(matrix.diagonal()))
    for rows, columns in product(spans(len(matrix), _TILE_SIZE), repeat=2):
        tile = matrix[rows, columns]
        np.copyto(tile, matrix[columns, rows].T.copy(), where=np.isnan(tile))


def _write_square(matrix: TextMatrix, target: Path) -> RawFile:
    layout = matrix.layout
    empty_row = np.full(matrix.size, np.nan)
    with target.open("wb") as file:
        if layout.n_unwritten and layout.part == "lower":
            file.write(empty_row.data)
        file.writelines(distances.data for _, distances in matrix.rows())
        if layout.n_unwritten and layout.part == "upper":
            file.write(empty_row.data)

    shape = (matrix.size, matrix.size)
    square = np.memmap(target, FLOAT64, "r+", shape=shape)
    _fill_gaps(square)
    square.flush()
    return RawFile(str(target), 0, shape, FLOAT64)


def _keep_rows(file: RawFile, is_kept: list[bool]) -> RawFile:
    """Move these rows to the start of the file, and return them."""
    kept_rows = np.flatnonzero(is_kept)
    square = np.memmap(str(file.path), FLOAT64, "r+", shape=file.shape)
    for place, row in enumerate(kept_rows):
        square[place] = square[row]
    square.flush()
    return replace(file, shape=(len(kept_rows), file.shape[1]))


def _plink_names(path: Location, size: int) -> list[str]:
    """The names from any file beside the matrix in which PLINK lists families and individuals."""
    beside = path.with_name(path.name.removesuffix(".gz") + ".id")
    if not beside.is_file():
        return []

    lines = beside.read_bytes().decode().splitlines()
    ids = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    names = [words[-1] for words in ids]
    if len(set(names)) < len(names):
        # Individuals of different families share a name.
        names = ["_".join(words) for words in ids]
    if names and len(names) != size:
        raise InputError(
            f"{beside} names {len(names):,} samples, but {path} holds the distances of {size:,}. "
            "Check that both are whole, and from one run."
        )
    return names


def _column_names(matrix: TextMatrix, row_names: list[str]) -> list[str]:
    written = matrix.header[-matrix.size :]
    # Columns that have the same names as the rows were put in the order of the rows.
    if not written or sorted(written) == sorted(row_names):
        return row_names
    return written


def _heading_of_names(matrix: TextMatrix, options: ReadOptions) -> str:
    has_corner = matrix.layout.has_names and len(matrix.header) > matrix.size
    if has_corner and matrix.header[0]:
        return matrix.header[0]
    # As in a table, a first column without a heading can be called column_1.
    return "column_1" if "column_1" in options.id_column else "sample"


def _refuse_if_counted(lines: Lines, shown: Location) -> None:
    count = lines.stated_count()
    if count is None:
        return
    n_rows = sum(1 for _ in replace(lines, count=count).texts())
    raise InputError(
        f"{shown} starts with a count of {count:,} samples, but the {n_rows:,} rows below it "
        "are no square or triangle of their distances, with 0 on any diagonal. Check that the "
        "file is whole, and that each row has one name at most."
    )


def plainly_holds_distances(path: Path, options: ReadOptions) -> bool:
    """Whether a layout fits the file, and its top left corner then looks like distances."""
    matrix = find_matrix(path, options)
    if matrix is None:
        return False

    # The layout is known to fit only the tried lines, of which one may be the header.
    n_lines = TRIED_LINES - 1
    size = min(matrix.size, n_lines)
    corner = np.full((size, size), np.nan)
    for row, distances in islice(matrix.rows(), n_lines):
        if row < size:
            corner[row] = distances[:size]
    _fill_gaps(corner)
    return looks_like_distances(corner)


def read_distances(path: Path, shown: Location, options: ReadOptions, target: Path) -> Table | None:
    """The whole square, or None if no layout fits, as for distances from new samples to others."""
    matrix = find_matrix(path, options)
    if matrix is None:
        _refuse_if_counted(Lines(path, options), shown)
        return None

    file = _write_square(matrix, target)
    names = matrix.names or _plink_names(shown, matrix.size)
    columns = _column_names(matrix, names)
    if names and options.exclude and not options.model:
        # An excluded column is a sample, which has a row too.
        excluded = {folded(name) for name in options.exclude}
        is_kept = [folded(name) not in excluded for name in columns]
        file = _keep_rows(file, is_kept)
        names = list(compress(names, is_kept))

    annotations = Annotations()
    if names:
        annotations = Annotations(columns, {_heading_of_names(matrix, options): pa.array(names)})
    part = "square" if matrix.layout.part == "square" else f"{matrix.layout.part} triangle"
    note = f"Read as the {part} of the distances between {matrix.size:,} samples."
    return annotated(stored_rows(file, file), shown, annotations)._replace(notes=[note])
