"""Matrices of distances as text: squares and triangles, as PHYLIP, mothur, PLINK and QIIME write.

Nothing is guessed. A layout is taken only if it accounts for every cell of every line.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress, islice, product
from pathlib import Path
from typing import NamedTuple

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
from ..plain_text import MOST_COLUMNS
from ..sniffing.numbers import NumberStyle, guess_style, is_plain_number
from ..sniffing.records import Record, Splitter
from ..table import Table

_TRIED_ROWS = 12  # from which the layout is chosen
_TRIED_CELLS = 100  # of each, from which the decimal mark is told
_PHYLIP_NAME = 10  # characters, among which may be spaces
_LONGEST_NAME = 1000  # characters
_ROUNDING = 1e-6  # of a distance from a sample to itself
_TILE = 1024  # rows and columns that are mirrored at once


class _Layout(NamedTuple):
    has_header: bool
    part: str  # "square", "lower" or "upper"
    has_diagonal: bool
    has_names: bool

    @property
    def n_unwritten(self) -> int:
        """Without a name or a diagonal, one sample of a triangle has nothing on its line."""
        return 0 if self.has_names or self.has_diagonal else 1

    def place(self, line: int, size: int) -> tuple[int, range]:
        """The row and the columns that a line below the header holds."""
        row = line
        gap = 0 if self.has_diagonal else 1
        if self.part == "lower":
            row += self.n_unwritten
            return row, range(row + 1 - gap)
        return row, range(row + gap if self.part == "upper" else 0, size)


# A header and a diagonal can be checked, so the layouts that have them are tried first.
_LAYOUTS = [
    _Layout(has_header, part, has_diagonal, has_names)
    for has_header in (True, False)
    for has_diagonal, has_names in ((True, False), (True, True), (False, True), (False, False))
    for part in ("square", "lower", "upper")
    if has_diagonal or part != "square"
]


@dataclass(frozen=True)
class _Lines:
    path: Path
    options: ReadOptions
    count: int | None = None  # of the samples, if that is the first line
    has_fixed_names: bool = False

    def _filled(self) -> Iterator[tuple[int, str]]:
        with self.path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
            for number, text in islice(enumerate(file, 1), self.options.skip_rows, None):
                if text.strip() and not text.startswith("# "):
                    yield number, text.rstrip("\n")

    def stated_count(self) -> int | None:
        first_line = next(self._filled(), (0, ""))[1].strip()
        return int(first_line) if first_line.isdecimal() else None

    def texts(self) -> Iterator[tuple[int, str]]:
        """Those below any count. PHYLIP breaks a long row, and indents the rest of it."""
        lines = islice(self._filled(), 0 if self.count is None else 1, None)
        if (first := next(lines, None)) is None:
            return
        number, text = first
        may_be_broken = self.count is not None and not text.startswith(" ")
        for next_number, next_text in lines:
            if may_be_broken and next_text.startswith(" "):
                text += next_text
            else:
                yield number, text
                number = next_number
                text = next_text
        yield number, text

    def separator(self) -> str:
        top = "".join(text for _, text in islice(self.texts(), 3))
        return self.options.separator or next((each for each in "\t;," if each in top), " ")

    def records(self, n_characters: int | None = None) -> Iterator[Record]:
        """With the cells in so many first characters of each line, or in all."""
        splitter = Splitter(self.separator())
        for number, whole in self.texts():
            text = whole[:n_characters]
            if self.has_fixed_names:
                cells = [text[:_PHYLIP_NAME].strip(), *text[_PHYLIP_NAME:].split()]
            elif '"' in text:
                cells = splitter.unquoted(iter([text]))[0]
            else:
                cells = splitter.split(text)
            yield Record(number, number, cells or [""])


def _plain(cell: str, style: NumberStyle) -> str:
    """The number as Python writes it."""
    if not style.reads(cell):
        raise ValueError(f"{cell[:40]!r} is not a number")
    digits = "".join(each for each in cell if each not in style.thousands)
    return digits.replace(style.decimal, ".")


def _distances(cells: list[str], count: int, style: NumberStyle, options: ReadOptions) -> Array:
    """Raises ValueError unless there are just so many. Empty cells may follow them."""
    if len(cells) < count or any(cells[count:]):
        raise ValueError(f"there are {sum(map(bool, cells)):,} distances where {count:,} belong")
    missing = {*options.missing_spellings, "-"}
    if style.decimal == "." and "," not in "".join(cells):  # This is the usual and quick way.
        return np.array(["nan" if cell in missing else cell for cell in cells[:count]], float)
    plain = ["nan" if cell in missing else _plain(cell, style) for cell in cells[:count]]
    return np.array(plain, float)


class _Plan(NamedTuple):
    """A layout that fits the first lines, with what it makes of the file."""

    layout: _Layout
    size: int
    header: list[str]  # with any corner
    names: list[str]  # of the rows, or else of the columns, or none
    style: NumberStyle
    order: Array  # the sample that each column belongs to

    def row(self, line: int, cells: list[str], options: ReadOptions) -> tuple[int, Array]:
        """Which row a line below the header is, and its distances, with NaN where it has none."""
        row, columns = self.layout.place(line, self.size)
        values = cells[1:] if self.layout.has_names else cells
        distances = np.full(self.size, np.nan)
        distances[self.order[columns.start : columns.stop]] = _distances(
            values, len(columns), self.style, options
        )
        return row, distances

    def rows(self, lines: _Lines) -> Iterator[tuple[int, Array]]:
        records = islice(lines.records(), 1 if self.layout.has_header else 0, None)
        for line, record in enumerate(records):
            try:
                yield self.row(line, record.cells, lines.options)
            except ValueError as error:
                raise InputError(
                    f"Line {record.first_line} does not fit the matrix of distances above it: "
                    f"{error}. Correct it, or name a missing value's spelling with --na-values."
                ) from error


def _names_columns(header: list[str], firsts: list[str], layout: _Layout, size: int) -> bool:
    if len(header) not in (size, size + layout.has_names) or not all(header[-size:]):
        return False
    if not all(map(is_plain_number, header[-size:])):
        return True
    if not layout.has_names:  # Only a square shows, by its height, that it has a line too many.
        return layout.part == "square"
    # The first row of a square repeats its first column too, but then the corner is 0.
    has_number_in_corner = len(header) > size and is_plain_number(header[0])
    return sorted(header[-size:]) == sorted(firsts) and not has_number_in_corner


def _planned(
    layout: _Layout, top: list[Record], firsts: list[str], style: NumberStyle, lines: _Lines
) -> _Plan | None:
    count = lines.count
    options = lines.options
    header = top[0].cells if layout.has_header else []
    header = header[:-1] if header and not header[-1] else header
    rows = top[int(layout.has_header) :]
    firsts = firsts[int(layout.has_header) :]
    size = len(firsts) + layout.n_unwritten
    if size < 3 or count not in (None, size) or options.header not in (None, layout.has_header):
        return None
    if layout.has_header and not _names_columns(header, firsts, layout, size):
        return None
    names = firsts if layout.has_names else header
    order = np.arange(size)
    are_distinct = len({*names}) == size
    if layout.part == "square" and are_distinct and {*header[-size:]} == {*names}:
        places = {name: place for place, name in enumerate(names)}
        order = np.array([places[name] for name in header[-size:]])
    plan = _Plan(layout, size, header, names, style, order)
    try:
        found = [plan.row(line, each.cells, options) for line, each in enumerate(rows)]
    except ValueError:
        return None
    diagonal = np.array([distances[row] for row, distances in found])
    if (abs(diagonal) > _ROUNDING).any() or (layout.has_names and not all(firsts)):
        return None
    is_vouched_for = count or {*firsts} <= {*header} or np.isfinite(diagonal).any()
    if layout.has_names and not is_vouched_for and all(map(is_plain_number, firsts)):
        # Then only whole numbers beside fractions are names, and not one more distance.
        has_fractions = any((distances % 1 > 0).any() for _, distances in found)
        return plan if has_fractions and all(map(str.isdecimal, firsts)) else None
    return plan


def _complete(matrix: Array) -> None:
    """Fills each gap from the other triangle, and the diagonal with 0."""
    # PLINK can write zeros in place of the upper triangle.
    if matrix[-1].any() and not any(row[n + 1 :].any() for n, row in enumerate(matrix)):
        for n, row in enumerate(matrix):
            row[n + 1 :] = np.nan
    np.fill_diagonal(matrix, np.nan_to_num(matrix.diagonal()))
    for rows, columns in product(spans(len(matrix), _TILE), repeat=2):
        tile = matrix[rows, columns]
        np.copyto(tile, matrix[columns, rows].T.copy(), where=np.isnan(tile))


def _written(plan: _Plan, lines: _Lines, target: Path) -> RawFile:
    shape = (plan.size, plan.size)
    unwritten = np.full(plan.size, np.nan)
    with target.open("wb") as file:
        if plan.layout.n_unwritten and plan.layout.part == "lower":
            file.write(unwritten.data)
        file.writelines(distances.data for _, distances in plan.rows(lines))
        if plan.layout.n_unwritten and plan.layout.part == "upper":
            file.write(unwritten.data)
    _complete(matrix := np.memmap(target, FLOAT64, "r+", shape=shape))
    matrix.flush()
    return RawFile(str(target), 0, shape, FLOAT64)


def _without_rows(file: RawFile, is_kept: list[bool]) -> RawFile:
    matrix = np.memmap(str(file.path), FLOAT64, "r+", shape=file.shape)
    for place, row in enumerate(np.flatnonzero(is_kept)):
        matrix[place] = matrix[row]
    matrix.flush()
    return replace(file, shape=(sum(is_kept), file.shape[1]))


def _plink_names(path: Location, size: int) -> list[str]:
    """PLINK lists the family and the individual of each row in a file beside the matrix."""
    beside = path.with_name(path.name.removesuffix(".gz") + ".id")
    lines = beside.read_bytes().decode().splitlines() if beside.is_file() else []
    ids = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    individuals = [each[-1] for each in ids]
    names = individuals if len({*individuals}) == len(ids) else ["_".join(each) for each in ids]
    if names and len(names) != size:
        raise InputError(
            f"{beside} names {len(names):,} samples, but {path} holds the distances of {size:,}. "
            "Check that both are whole, and from one run."
        )
    return names


def _found_in(lines: _Lines) -> _Plan | None:
    top = list(islice(lines.records(), _TRIED_ROWS))
    widths = [len(each.cells) for each in top]
    if len(top) < 2 or max(widths) < 2:
        return None
    # Only a lower triangle does not show its size at the top.
    most = lines.count or (MOST_COLUMNS if widths[-1] > widths[-2] else max(widths))
    firsts = [each.cells[0] for each in islice(lines.records(_LONGEST_NAME), most + 2)]
    if len(firsts) > most + 1:
        return None
    cells = ((each.first_line, cell) for each in top[1:] for cell in each.cells[1:_TRIED_CELLS])
    try:
        style = guess_style(cells, lines.separator(), lines.options)
    except InputError:  # The reader of tables sees more cells, and asks if they do not settle it.
        return None
    plans = (_planned(layout, top, firsts, style, lines) for layout in _LAYOUTS)
    return next(filter(None, plans), None)


def _find(path: Path, options: ReadOptions) -> tuple[_Plan, _Lines] | None:
    readings = [plain := _Lines(path, options)]
    if (count := plain.stated_count()) is not None:
        counted = replace(plain, count=count)
        readings = [counted, replace(counted, has_fixed_names=True), plain]
    for lines in readings:
        if plan := _found_in(lines):
            return plan, lines
    return None


def plainly_holds_distances(path: Path, options: ReadOptions) -> bool:
    if (found := _find(path, options)) is None:
        return False
    plan, lines = found
    rows = [*islice(plan.rows(lines), _TRIED_ROWS - 1)]
    size = min(plan.size, _TRIED_ROWS - 1)
    corner = np.full((size, size), np.nan)
    for row, distances in rows:
        corner[row : row + 1] = distances[:size]
    _complete(corner)
    return looks_like_distances(corner)


def _refuse_if_counted(plain: _Lines, shown: Location) -> None:
    if (count := plain.stated_count()) is not None:
        n_rows = sum(1 for _ in replace(plain, count=count).texts())
        raise InputError(
            f"{shown} starts with a count of {count:,} samples, but the {n_rows:,} rows below it "
            "are no square or triangle of their distances, with 0 on any diagonal. Check that the "
            "file is whole, and that each row has one name at most."
        )


def read_distances(path: Path, shown: Location, options: ReadOptions, target: Path) -> Table | None:
    """None if no layout fits, as for new samples' distances to others, which are a table."""
    if (found := _find(path, options)) is None:
        _refuse_if_counted(_Lines(path, options), shown)
        return None
    plan, lines = found
    file = _written(plan, lines, target)
    names = plan.names or _plink_names(shown, plan.size)
    part = "square" if plan.layout.part == "square" else f"{plan.layout.part} triangle"
    notes = [f"Read as the {part} of the distances between {plan.size:,} samples."]
    corner = plan.header[0] if plan.layout.has_names and len(plan.header) > plan.size else ""
    # As in a table, a first column without a heading can be called column_1.
    heading = corner or ("column_1" if "column_1" in options.id_column else "sample")
    columns = plan.header[-plan.size :]
    if not columns or sorted(columns) == sorted(names):  # They are now in the order of the rows.
        columns = names
    if names and options.exclude and not options.model:  # A sample is a row too.
        excluded = {*map(folded, options.exclude)}
        file = _without_rows(file, is_kept := [folded(name) not in excluded for name in columns])
        names = [*compress(names, is_kept)]
    annotations = Annotations(columns, {heading: pa.array(names)}) if names else Annotations()
    return annotated(stored_rows(file, file), shown, annotations)._replace(notes=notes)
