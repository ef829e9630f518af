"""Parsing one block of a text table, in a task, into a binary file that passes can reread."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..scratch import write_labels
from ..sniffing.numbers import rewrites
from ..sniffing.vectors import entries
from .blocks import TextFile

_FLAGS = {"(?i)^true$": "1", "(?i)^false$": "0"}
# A code such as 007, or one too long for a float, stays as it was written.
_WHOLE = r"^(0|-?[1-9][0-9]{0,17}|-?[1-8][0-9]{18})$"
_SHORT = r"^(\D*[1-9][0-9]{0,14}|\D*0?)(\D|$)"

Columns = dict[int, Any]  # Arrow arrays, by their place in the table


class Parsed(NamedTuple):
    n_rows: int
    has_values: list[bool]  # for each feature
    stored: list[str]  # each label as text, and under other names as what else it can be


@dataclass(frozen=True)
class Parser:
    file: TextFile
    features: list[int]
    lenient: list[int]  # features that may yet prove to be empty, or text
    labels: dict[str, int]
    constants: dict[str, str]  # columns after the file's own, from the names of its folders
    entries: dict[int, tuple[int, int]]  # features that are a column of vectors and a place in them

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
            stored |= self._typed(name, pc.utf8_trim_whitespace(columns[place]))
        if stored:
            write_labels(target, iter([pa.table(stored)]))
        return Parsed(n_rows, [each.null_count < n_rows for each in features], list(stored))

    def _columns(self, block: slice) -> Columns:
        """By the fastest way that serves: Arrow's numbers, Arrow's text, or line by line."""
        dialect = self.file.dialect
        data = self.file.read(block)
        wanted = {*self.features, *self.labels.values()}
        wanted |= {column for column, _ in self.entries.values()}
        text = {n: pa.string() for n in wanted if n < len(dialect.names)} or {0: pa.string()}
        in_per_cent = {n for n, unit in dialect.units.items() if unit == "%"}
        plain = text.keys() & {*self.features} - {*self.labels.values(), *in_per_cent}
        if dialect.separator == " " and b'"' not in data:
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        found = self._by_arrow(data, text | dict.fromkeys(plain, pa.float64()))
        if found and any(not found[n].null_count for n in plain):  # so that no row is blank
            return found
        blank = rf'(?m)^(?:[ \t{re.escape(dialect.separator)}]|"")+\r?$'.encode()
        if not re.search(blank, data) and (found := self._by_arrow(data, text)):
            return found
        rows = self.file.rows(block)
        return {n: pa.chunked_array([[row[n] for row in rows]], pa.string()) for n in text}

    def _entries(self, columns: Columns, block: slice) -> Columns:
        dialect = self.file.dialect
        split = {}
        for column in {column for column, _ in self.entries.values()}:
            length = dialect.vectors[column].length
            split[column], stray = entries(
                columns[column], length, self.file.options.missing_spellings
            )
            if stray is not None:
                raise self.file.fault(
                    block,
                    stray,
                    f"column {dialect.names[column]!r}: {columns[column][stray].as_py()[:60]!r} is "
                    f"not a list of {length} numbers. Write each list whole, as with tolist(), or "
                    "leave the column out with --exclude.",
                )
        return {
            feature: pa.array(split[column][:, place].copy())
            for feature, (column, place) in self.entries.items()
        }

    def _by_arrow(self, data: bytes, types: dict[int, Any]) -> Columns | None:
        """None unless Arrow is sure to split the lines as `Splitter` would."""
        dialect = self.file.dialect
        has_quotes = b'"' in data
        has_comments = data.startswith(b"#") or (b"#" in data and b"\n#" in data)
        is_padded = has_quotes and (
            dialect.separator == " " or f'{dialect.separator} "'.encode() in data
        )
        if has_comments or is_padded:
            return None
        names = [str(place) for place in range(len(dialect.names))]
        reading = csv.ReadOptions(use_threads=False, column_names=names, block_size=len(data) + 9)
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
        may_open_no_field = has_quotes and (data.startswith(b'"') or b'\n"' in data)
        if may_open_no_field and len(found) != data.rstrip().count(b"\n") + 1:
            return None
        return dict(zip(types, found.columns, strict=True))

    def _numbers(self, column: Any, place: int, block: slice) -> Any:
        if column.type == pa.float64():
            return column
        dialect = self.file.dialect
        written = pc.utf8_trim_whitespace(column)
        text = written
        unit = dialect.units.get(place)
        changes = _FLAGS if place in dialect.flags else rewrites(re.escape(unit or "\n"))
        for pattern, replacement in changes.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
        missing = pc.is_in(written, pa.array(self.file.options.missing_spellings))
        numeric = pc.and_not(pc.match_substring_regex(text, dialect.style.pattern), missing)
        if unit == "%":  # where a bare 4.2 could mean either of two things
            numeric = pc.and_(numeric, pc.match_substring_regex(written, "%|^0[.,]?0*$"))
        stray = pc.index(pc.or_(missing, numeric), False).as_py()
        if stray >= 0 and place not in self.lenient:
            raise self.file.fault(
                block,
                stray,
                f"column {[*dialect.names, *self.constants][place]!r}: "
                f"{written[stray].as_py()[:60]!r} is not {f'in {unit}' if unit else 'a number'}. "
                "Correct it, name it with --na-values, set --decimal, or leave the column out "
                "with --exclude.",
            )
        values = self._as_floats(pc.if_else(numeric, text, None))
        return pc.divide(values, 100.0) if unit == "%" else values

    def _as_floats(self, text: Any) -> Any:
        style = self.file.dialect.style
        if style.thousands:
            text = pc.replace_substring_regex(text, f"[{style.thousands}]", "")
        text = pc.replace_substring(pc.replace_substring(text, style.decimal, "."), "\u2212", "-")
        return text.cast(pa.float64())

    def _typed(self, name: str, text: Any) -> dict[str, Any]:
        missing = pa.array(self.file.options.missing_spellings)
        present = pc.if_else(pc.is_in(text, missing), None, text)

        def all_match(pattern: str) -> bool:
            return pc.all(pc.match_substring_regex(present, pattern), min_count=0).as_py()

        typed = {name: text}
        if all_match(_WHOLE):
            typed[f"{name}\tint"] = present.cast(pa.int64())
        if all_match(self.file.dialect.style.pattern) and all_match(_SHORT):
            typed[f"{name}\tfloat"] = self._as_floats(present)
        return typed
