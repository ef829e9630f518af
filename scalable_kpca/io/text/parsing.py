"""Parsing one block of a text table, in a task, into a binary file that passes can reread."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ...data.arrays import Array
from ..scratch import write_labels
from ..sniffing.numbers import rewrites
from ..sniffing.vectors import entries
from .blocks import TextFile

_BOOLEANS_AS_NUMBERS = {"(?i)^true$": "1", "(?i)^false$": "0"}
# A label is stored as a number only if nothing is lost. A code such as 007 stays as it was
# written, and so does one with too many digits.
_FITS_INTEGER = r"^(0|-?[1-9][0-9]{0,17}|-?[1-8][0-9]{18})$"
_FITS_FLOAT = r"^(\D*[1-9][0-9]{0,14}|\D*0?)(\D|$)"
# Among percentages, a bare 4.2 could mean either of two things. Only zero needs no sign.
_PER_CENT_OR_ZERO = "%|^0[.,]?0*$"
# A column without a unit is given this one, which no amount has.
_NO_UNIT = "\n"

# Arrow's block is made a little longer than the data, so that it holds all of it and is not empty.
_SPARE_BYTES = 9
_CHARACTERS_IN_MESSAGE = 60

# These are Arrow arrays, by their position in the table.
Columns = dict[int, Any]


def name_as_integers(label: str) -> str:
    """The name under which a label is also stored, if it is all whole numbers."""
    return f"{label}\tint"


def name_as_floats(label: str) -> str:
    """The name under which a label is also stored, if it is all numbers."""
    return f"{label}\tfloat"


class Parsed(NamedTuple):
    """What was found in a block.

    Attributes
    ----------
    has_values
        For each feature, whether any of its values is present.
    stored
        The names of the columns of labels that were written: as text, and as any other type.
    """

    n_rows: int
    has_values: list[bool]
    stored: list[str]


@dataclass(frozen=True)
class Parser:
    """Parses the blocks of one file.

    A column is given by its position. The columns of the file come first, then the constants,
    and then the entries of the vectors.

    Attributes
    ----------
    lenient
        The features that may yet prove to be empty, or text.
    labels
        The column of each label, by its name.
    constants
        The value of each column that comes from the name of a folder.
    entries
        For each feature that is an entry of a vector, the column of vectors and its place in them.
    """

    file: TextFile
    features: list[int]
    lenient: list[int]
    labels: dict[str, int]
    constants: dict[str, str]
    entries: dict[int, tuple[int, int]]

    def parse(self, block: slice, target: str) -> Parsed:
        """Write the features, column by column, to `target`, and the labels beside it."""
        columns = self._columns(block)
        n_rows = len(next(iter(columns.values())))
        for place, value in enumerate(self.constants.values(), len(self.file.dialect.names)):
            columns[place] = pa.chunked_array([pa.repeat(value, n_rows)])
        columns |= self._entries(columns, block)

        features = [self._numbers(columns[place], place, block) for place in self.features]
        with open(target, "wb") as file:
            file.writelines(column.to_numpy().data for column in features)

        stored: dict[str, Any] = {}
        for name, place in self.labels.items():
            stored |= self._in_each_type(name, pc.utf8_trim_whitespace(columns[place]))
        if stored:
            write_labels(target, iter([pa.table(stored)]))

        has_values = [column.null_count < n_rows for column in features]
        return Parsed(n_rows, has_values, list(stored))

    def _vector_columns(self) -> set[int]:
        return {column for column, _ in self.entries.values()}

    def _columns(self, block: slice) -> Columns:
        """The wanted columns, read the fastest way: as numbers or text by Arrow, or else by row."""
        dialect = self.file.dialect
        data = self.file.read(block)
        if dialect.separator == " " and b'"' not in data:
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))

        labels = set(self.labels.values())
        wanted = set(self.features) | labels | self._vector_columns()
        # At least one column is read, to count the rows.
        in_file = [n for n in wanted if n < len(dialect.names)] or [0]
        as_text = dict.fromkeys(in_file, pa.string())
        in_per_cent = {n for n, unit in dialect.units.items() if unit == "%"}
        numeric = (set(in_file) & set(self.features)) - labels - in_per_cent

        # Arrow keeps a row of empty cells, which is no row. A column without gaps rules that out.
        found = self._by_arrow(data, as_text | dict.fromkeys(numeric, pa.float64()))
        if found is not None and any(found[n].null_count == 0 for n in numeric):
            return found

        empty_row = rf'(?m)^(?:[ \t{re.escape(dialect.separator)}]|"")+\r?$'.encode()
        if not re.search(empty_row, data):
            found = self._by_arrow(data, as_text)
            if found is not None:
                return found

        rows = self.file.rows(block)
        return {n: pa.chunked_array([[row[n] for row in rows]], pa.string()) for n in in_file}

    def _entries(self, columns: Columns, block: slice) -> Columns:
        vectors = {n: self._vectors(columns[n], n, block) for n in self._vector_columns()}
        return {
            feature: pa.array(vectors[column][:, place].copy())
            for feature, (column, place) in self.entries.items()
        }

    def _vectors(self, column: Any, place: int, block: slice) -> Array:
        dialect = self.file.dialect
        length = dialect.vectors[place].length
        values, faulty_row = entries(column, length, self.file.options.missing_spellings)
        if faulty_row is not None:
            cell = column[faulty_row].as_py()[:_CHARACTERS_IN_MESSAGE]
            raise self.file.fault(
                block,
                faulty_row,
                f"column {dialect.names[place]!r}: {cell!r} is not a list of {length} numbers. "
                "Write each list whole, as with tolist(), or leave the column out with --exclude.",
            )
        return values

    def _by_arrow(self, data: bytes, types: dict[int, Any]) -> Columns | None:
        """The columns in these types, or None unless Arrow splits the lines as `Splitter` does."""
        dialect = self.file.dialect
        has_quotes = b'"' in data
        # A search for one byte is much faster than one for two, and so goes first.
        has_comments = data.startswith(b"#") or (b"#" in data and b"\n#" in data)
        has_padded_quotes = has_quotes and (
            dialect.separator == " " or f'{dialect.separator} "'.encode() in data
        )
        if has_comments or has_padded_quotes:
            return None

        names = [str(place) for place in range(len(dialect.names))]
        reading = csv.ReadOptions(
            use_threads=False, column_names=names, block_size=len(data) + _SPARE_BYTES
        )
        converting = csv.ConvertOptions(
            column_types={names[n]: kind for n, kind in types.items()},
            include_columns=[names[n] for n in types],
            null_values=self.file.options.missing_spellings,
            decimal_point=dialect.style.decimal,
        )
        parsing = csv.ParseOptions(delimiter=dialect.separator)
        try:
            found = csv.read_csv(pa.py_buffer(data or b"\n"), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None

        # A quote that starts a line may be a word, which Arrow would join to the lines below.
        has_leading_quotes = has_quotes and (data.startswith(b'"') or b'\n"' in data)
        if has_leading_quotes and len(found) != data.rstrip().count(b"\n") + 1:
            return None
        return dict(zip(types, found.columns, strict=True))

    def _numbers(self, column: Any, place: int, block: slice) -> Any:
        if column.type == pa.float64():
            return column
        dialect = self.file.dialect
        unit = dialect.units.get(place)
        written = pc.utf8_trim_whitespace(column)
        text = self._undecorated(written, place)

        is_missing = pc.is_in(written, pa.array(self.file.options.missing_spellings))
        is_number = pc.and_not(pc.match_substring_regex(text, dialect.style.pattern), is_missing)
        if unit == "%":
            is_number = pc.and_(is_number, pc.match_substring_regex(written, _PER_CENT_OR_ZERO))

        faulty_row = pc.index(pc.or_(is_missing, is_number), False).as_py()
        if faulty_row >= 0 and place not in self.lenient:
            names = [*dialect.names, *self.constants]
            cell = written[faulty_row].as_py()[:_CHARACTERS_IN_MESSAGE]
            expected = f"in {unit}" if unit else "a number"
            raise self.file.fault(
                block,
                faulty_row,
                f"column {names[place]!r}: {cell!r} is not {expected}. Correct it, name it with "
                "--na-values, set --decimal, or leave the column out with --exclude.",
            )

        values = self._as_floats(pc.if_else(is_number, text, None))
        return pc.divide(values, 100.0) if unit == "%" else values

    def _undecorated(self, text: Any, place: int) -> Any:
        """The cells of a column with its booleans or amounts written as plain numbers."""
        dialect = self.file.dialect
        if place in dialect.flags:
            changes = _BOOLEANS_AS_NUMBERS
        else:
            changes = rewrites(re.escape(dialect.units.get(place) or _NO_UNIT))
        for pattern, replacement in changes.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
        return text

    def _as_floats(self, text: Any) -> Any:
        style = self.file.dialect.style
        if style.thousands:
            text = pc.replace_substring_regex(text, f"[{style.thousands}]", "")
        text = pc.replace_substring(text, style.decimal, ".")
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
        return text.cast(pa.float64())

    def _in_each_type(self, name: str, text: Any) -> dict[str, Any]:
        """A label as text, and as each type of number that it fits in this block."""
        missing = pa.array(self.file.options.missing_spellings)
        present = pc.if_else(pc.is_in(text, missing), None, text)

        def all_match(pattern: str) -> bool:
            return pc.all(pc.match_substring_regex(present, pattern), min_count=0).as_py()

        typed = {name: text}
        if all_match(_FITS_INTEGER):
            typed[name_as_integers(name)] = present.cast(pa.int64())
        if all_match(self.file.dialect.style.pattern) and all_match(_FITS_FLOAT):
            typed[name_as_floats(name)] = self._as_floats(present)
        return typed
