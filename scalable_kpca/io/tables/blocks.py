"""Parsing one byte range of a text table, in a task, into a binary file that passes can reread."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ...data.arrays import Array
from ...errors import InputError
from ...parallel.spans import spans
from ..options import ReadOptions
from ..scratch import write_labels
from .dialect import Dialect
from .records import Record, is_comment, records
from .text import LONGEST_LINE, as_utf8, nul_bytes, too_long


class Parsed(NamedTuple):
    n_rows: int
    has_values: Array  # for each column
    stored: list[str]  # each label as text, and under other names as what else it can be


def read_range(path: str, where: slice) -> bytes:
    with open(path, "rb") as file:
        file.seek(where.start)
        return file.read(where.stop - where.start)


def line_at(path: str, offset: int) -> int:
    return 1 + sum(read_range(path, piece).count(b"\n") for piece in spans(offset, 1 << 24))


@dataclass(frozen=True)
class Parser:
    path: str
    shown: str  # the file's name in messages
    dialect: Dialect
    options: ReadOptions
    features: list[int]
    lenient: list[int]  # features that may yet prove to be empty, or text
    labels: dict[str, int]
    categorical: Sequence[str]
    constants: dict[str, str]  # columns after the file's own, from the names of its folders

    def parse(self, where: slice, target: str) -> Parsed:
        """Write the features, column by column, to `target`, and the labels beside it."""
        data = read_range(self.path, where)
        for piece in spans(len(data) - LONGEST_LINE, LONGEST_LINE // 2):
            if data.find(b"\n", piece.start, piece.start + LONGEST_LINE) < 0:
                raise too_long(data[piece], line_at(self.path, where.start + piece.start))
        data = as_utf8(data)
        columns, labels = self._clean(data) or self._untidy(data, where)
        has_values = np.empty(len(columns), bool)
        with open(target, "wb") as file:
            for number, column in enumerate(columns):
                values = column.to_numpy()
                if marks := self.options.missing_numbers:
                    values = np.where(np.isin(values, marks), np.nan, values)
                has_values[number] = column.null_count < len(column)
                file.write(values.data)
        stored: dict[str, Any] = {}
        for name, text in zip(self.labels, labels, strict=True):
            stored |= self._typed(name, pc.utf8_trim_whitespace(text))
        if stored:
            write_labels(target, iter([pa.table(stored)]))
        return Parsed(len([*columns, *labels][0]), has_values, list(stored))

    def _typed(self, name: str, text: Any) -> dict[str, Any]:
        present = pc.if_else(pc.is_in(text, pa.array(self.options.missing_spellings)), None, text)

        def all_match(pattern: str) -> bool:
            return pc.all(pc.match_substring_regex(present, pattern), min_count=0).as_py()

        if name in self.categorical:  # "None" is a level, and so is any that the model knows
            known = self.options.model.encoding.categories if self.options.model else ()
            levels = {"None", *(level for each in known for level in each.levels)} - {
                *self.options.na_values
            }
            return {name: pc.if_else(pc.is_in(text, pa.array(levels, pa.string())), text, present)}
        typed = {name: text}
        # A code such as 007, or one too long for a float, stays as it was written.
        if all_match(r"^(0|-?[1-9][0-9]{0,17}|-?[1-8][0-9]{18})$"):
            typed[f"{name}\tint"] = present.cast(pa.int64())
        if all_match(self.dialect.style.pattern) and all_match(
            r"^(\D*[1-9][0-9]{0,14}|\D*0?)(\D|$)"
        ):
            typed[f"{name}\tfloat"] = self._as_floats(present)
        return typed

    def _arrow(self, data: bytes, feature_type: Any) -> tuple[list[Any], Any]:
        names = [str(position) for position in range(len(self.dialect.names))]
        numbers = {*self.features} - {*self.labels.values()}
        types = {names[n]: feature_type if n in numbers else pa.string() for n in self._positions}
        table = csv.read_csv(
            pa.py_buffer(data or b"\n"),
            csv.ReadOptions(use_threads=False, column_names=names, block_size=len(data) + 1024),
            csv.ParseOptions(delimiter=self.dialect.separator),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=self.options.missing_spellings,
                decimal_point=self.dialect.style.decimal,
            ),
        )
        return self._split({n: table[names[n]] for n in self._positions}, feature_type)

    @property
    def _positions(self) -> set[int]:
        """Of the file's own columns that are read: at least one, which counts the rows."""
        wanted = {*self.features, *self.labels.values()}
        return {n for n in wanted if n < len(self.dialect.names)} or {0}

    def _split(self, columns: dict[int, Any], feature_type: Any) -> tuple[list[Any], Any]:
        n_rows = len(next(iter(columns.values())))
        for n, value in enumerate(self.constants.values(), len(self.dialect.names)):
            kind = feature_type if n in self.features else pa.string()
            columns[n] = pa.chunked_array([pa.repeat(pa.scalar(value).cast(kind), n_rows)])
        return [columns[n] for n in self.features], [columns[n] for n in self.labels.values()]

    def _clean(self, data: bytes) -> tuple[list[Any], Any] | None:
        """Arrow's typed parser, which serves unless something needs tidying."""
        if self.dialect.separator == " " or {*self.labels.values()} & {*self.features}:
            return None
        if data.startswith(b"#") or (b"#" in data and b"\n#" in data):
            return None
        try:
            columns, labels = self._arrow(data, pa.float64())
        except pa.ArrowInvalid:
            return None
        may_have_blank_rows = all(column.null_count for column in columns)
        return None if may_have_blank_rows else (columns, labels)

    def _untidy(self, data: bytes, where: slice) -> tuple[list[Any], Any]:
        separator = re.escape(self.dialect.separator)
        # The same lines that `records` and `is_comment` pass over.
        skipped = rf'(?m)^(?:(?:[ \t\r{separator}]|"")*|#(?:[# \t].*|[^\n{separator}]*))(?:\n|\Z)'
        data = re.sub(skipped.encode(), b"", data)
        try:
            if self.dialect.separator == " " or f'{self.dialect.separator} "'.encode() in data:
                columns, labels = self._pandas(data, where)
            else:
                columns, labels = self._arrow(data, pa.string())
        except InputError:
            raise
        except ValueError as error:
            self._check_widths(where)
            raise InputError(f"Cannot parse {self.shown}: {error}. Check its quotes.") from error
        numbers = [self._numbers(*pair, where) for pair in zip(columns, self.features, strict=True)]
        return numbers, labels

    def _pandas(self, data: bytes, where: slice) -> tuple[list[Any], Any]:
        """For runs of spaces, and spaces before quotes, which Arrow does not read."""
        import pandas as pd

        self._check_widths(where)  # pandas would fill short rows silently
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if self.dialect.separator == " " else self.dialect.separator,
            names=range(len(self.dialect.names)),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
        )
        columns = {
            position: pa.chunked_array([pa.array(frame[position], pa.string())])
            for position in self._positions
        }
        return self._split(columns, pa.string())

    def _numbers(self, text: Any, position: int, where: slice) -> Any:
        style, text = self.dialect.style, pc.utf8_trim_whitespace(text)
        missing = pc.is_in(text, pa.array(self.options.missing_spellings))
        if position in self.dialect.flags:
            text = pc.replace_substring_regex(text, "(?i)^true$", "1")
            text = pc.replace_substring_regex(text, "(?i)^false$", "0")
        numeric = pc.and_not(pc.match_substring_regex(text, style.pattern), missing)
        stray = pc.index(pc.or_(missing, numeric), False).as_py()
        if stray >= 0 and position not in self.lenient:
            if "\0" in text[stray].as_py():
                raise nul_bytes(self.locate(where, stray))
            name = [*self.dialect.names, *self.constants][position]
            raise InputError(
                f"On {self.locate(where, stray)}, column "
                f"{name!r}: {text[stray].as_py()[:60]!r} is not a number. "
                "Correct it, name it with --na-values, set --decimal, or leave the column out "
                f"with --exclude. {self._other_lines(where, stray, len(text))}".strip()
            )
        return self._as_floats(pc.if_else(numeric, text, None))

    def _other_lines(self, where: slice, number: int, n_rows: int) -> str:
        """How to pass over a faulty row, if it lies at either end of the table."""
        if where.start == self.dialect.data_offset and number < min(100, n_rows / 2):
            n_header = number + 1 + self.dialect.has_header
            return f"If the header reaches this far, pass --header-rows {n_header}."
        n_below = n_rows - number + (self.options.skip_footer or 0)
        is_last = os.path.getsize(self.path) - where.stop < 1000 and n_rows - number < 30
        return f"If the table ends above it, pass --skip-footer {n_below}." if is_last else ""

    def _as_floats(self, text: Any) -> Any:
        style = self.dialect.style
        if style.thousands:
            text = pc.replace_substring_regex(text, f"[{style.thousands}]", "")
        text = pc.replace_substring(pc.replace_substring(text, style.decimal, "."), "\u2212", "-")
        return text.cast(pa.float64())

    def _records(self, where: slice) -> Iterator[Record]:
        text = as_utf8(read_range(self.path, where)).decode()
        lines, separator = list(io.StringIO(text, newline=None)), self.dialect.separator
        return (
            row
            for row in records(lines, separator)
            if not is_comment(lines[row.first_line - 1], separator)
        )

    def _line(self, where: slice, row: Record) -> str:
        return f"line {line_at(self.path, where.start) + row.first_line - 1} of {self.shown}"

    def locate(self, where: slice, number: int) -> str:
        """The line of the range's row with this number."""
        return self._line(where, next(islice(self._records(where), number, None)))

    def _check_widths(self, where: slice) -> None:
        width, rows = len(self.dialect.names), list(self._records(where))
        for number, row in enumerate(rows):
            if len(row.cells) != width:
                if "\0" in "".join(row.cells):
                    raise nul_bytes(self._line(where, row))
                remedy = f"or set --separator. {self._other_lines(where, number, len(rows))}"
                if self.dialect.separator == "\t" and sum(map(bool, row.cells)) == width:
                    remedy = "or pass --separator space, which takes a run of tabs as one."
                raise InputError(
                    f"There are {len(row.cells)} fields on {self._line(where, row)}, but {width} "
                    f"on the others. It starts {row.cells[0][:40]!r}. Correct or remove that "
                    f"line, {remedy}".strip()
                )
