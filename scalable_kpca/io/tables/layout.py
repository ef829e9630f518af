"""Finding the header and the first row of data in a text table."""

import re
from itertools import pairwise

from ...errors import InputError
from ..options import ReadOptions
from .numbers import looks_numeric
from .records import Record, usual_width


class Layout:
    """Tells a header from the titles above it and the data below."""

    def __init__(self, rows: list[Record], options: ReadOptions) -> None:
        self.rows, self.missing = rows, set(options.missing_spellings)
        self.width = usual_width(rows)
        full = [row for row in rows if len(row.cells) == self.width]
        late = full[len(full) // 2 :][-100:]
        self.numeric = [
            c for c in range(self.width) if self.kind([r.cells[c] for r in late]) == "numeric"
        ]

    def kind(self, cells: list[str]) -> str:
        present = [cell for cell in cells if cell not in self.missing]
        if not present:
            return "empty"
        return "numeric" if 2 * sum(map(looks_numeric, present)) >= len(present) else "text"

    def _split(self, row: Record) -> tuple[list[str], list[str]]:
        """The numbers and the words that a row has in the numeric columns."""
        cells = [row.cells[c] for c in self.numeric if c < len(row.cells)]
        words = [cell for cell in cells if cell not in self.missing and not looks_numeric(cell)]
        return [cell for cell in cells if looks_numeric(cell)], words

    def _is_data(self, row: Record) -> bool:
        return len(row.cells) == self.width and 2 * len(self._split(row)[0]) >= max(
            1, len(self.numeric)
        )

    def _could_name_columns(self, row: Record) -> bool:
        return self.width - 1 <= len(row.cells) and not any(row.cells[self.width :])

    def _is_wordy(self, row: Record) -> bool:
        numbers, words = self._split(row)
        enough = len(words) > len(numbers) and 2 * (len(words) + len(numbers) + 1) > len(
            self.numeric
        )
        return enough and self._could_name_columns(row)

    def _numeric_header(self, row: Record, following: list[Record]) -> bool:
        """Whether a first row of numbers names the columns: years, or 0, 1, 2 and so on."""

        def steps(record: Record) -> list[int]:
            numbers = self._split(record)[0]
            whole = [int(cell) for cell in numbers if cell.isdecimal()]
            return [b - a for a, b in pairwise(whole)] if len(whole) == len(numbers) else []

        def ordered(record: Record) -> bool:
            return bool(gaps := steps(record)) and (min(gaps) > 0 or max(gaps) < 0)

        numbers, words = self._split(row)
        years = all(re.fullmatch(r"(1[6-9]|2[01])\d\d", cell) for cell in numbers)
        if years and words:
            return True
        regular = ordered(row) and (years or (len(set(steps(row))) == 1 and len(numbers) >= 3))
        if not regular or (following and all(map(ordered, following))):
            return False
        if not years and (numbers[0] != "0" or any(map(steps, following))):
            raise InputError(
                f"Line {row.first_line} ({', '.join(numbers[:4])}, ...) could be column names or "
                "data. Pass --header or --no-header."
            )
        return True

    def find_start(self) -> tuple[int | None, int]:
        """The positions of the header, if there is one, and of the first row of data."""
        rows = self.rows
        first = next((n for n, row in enumerate(rows) if self._is_data(row)), min(1, len(rows) - 1))
        # A title such as "Year, 2024" can pass for data, but no header follows real data.
        if (
            first + 2 < len(rows)
            and self._is_wordy(rows[first + 1])
            and self._split(rows[first])[1]
        ):
            return first + 1, first + 2
        header = next((n for n in reversed(range(first)) if self._is_wordy(rows[n])), None)
        touches = header is not None and header + 1 == first and all(rows[header].cells[1:])
        if not touches and self._numeric_header(rows[first], rows[first + 1 : first + 6]):
            return first, first + 1
        if header is None:
            while (
                first
                and not self._split(rows[first - 1])[1]
                and not self._is_title(rows[first - 1])
            ):
                first -= 1
            if (
                first
                and self._could_name_columns(above := rows[first - 1])
                and self._split(above)[0]
            ):
                return (
                    (first - 1, first)
                    if self._numeric_header(above, rows[first : first + 5])
                    else (None, first - 1)
                )
            return None, first
        if header and self._rivals(rows[header - 1], rows[header]):
            raise InputError(
                f"Lines {rows[header - 1].first_line} and {rows[header].first_line} could each be "
                "the header. Pass --skip-rows with the number of lines above the last of them."
            )
        return header, header + 1

    def _is_title(self, row: Record) -> bool:
        filled = [cell for cell in row.cells if cell not in self.missing]
        return len(filled) == 1 and not looks_numeric(filled[0]) and not any(row.cells[1:])

    def _rivals(self, upper: Record, lower: Record) -> bool:
        """Two header-like rows: names and units, or names and a row of data that is all words."""
        adjacent = upper.last_line + 1 == lower.first_line and len(upper.cells) == len(lower.cells)
        return (
            adjacent
            and self._is_wordy(upper)
            and all(upper.cells[c] for c in self.numeric if c < len(upper.cells))
        )

    def first_wide_row(self) -> int:
        """The position of the first row that is more than a title."""
        fits = (self._could_name_columns(row) and not self._is_title(row) for row in self.rows)
        return next((n for n, wide in enumerate(fits) if wide), 0) if self.width > 1 else 0
