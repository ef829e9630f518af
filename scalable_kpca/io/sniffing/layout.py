"""Finding the header and the first row of data in a text table."""

from typing import NamedTuple

from ...data.names import folded
from ...errors import InputError
from ..options import ReadOptions
from .headers import names_columns
from .numbers import is_plain_number, looks_numeric, unit_of
from .records import Record, are_mostly_numbers, cells_by_column, n_probed_rows, usual_width
from .vectors import is_vector, vectors_in

# A table with one of these in its corner has a row for each taxon and a column for each sample.
HEADINGS_OF_TAXA = ("otu id", "otu_id", "otuid", "asv id", "asv_id")

# The numeric columns are told from so many rows, far enough down to be below any header.
_LATE_ROWS = 100
# Before so many numbers, an empty corner is as good a sign of a header as a word.
_LONG_ROW = 8
# A title holds no more numbers than this.
_MOST_NUMBERS_IN_TITLE = 3
# A row needs so many numbers to be taken for a second header, or for one without a corner.
_LEAST_NUMBERS_IN_SECOND_HEADER = 4
_LEAST_NUMBERS_WITHOUT_CORNER = 3
_CELLS_IN_MESSAGE = 4


class Reading(NamedTuple):
    """The lines on which the header, if there is one, and the data start. They count from 1."""

    header_line: int | None
    data_line: int

    @property
    def first_line(self) -> int:
        return self.header_line or self.data_line


class Start(NamedTuple):
    """The positions among the rows of the header, if there is one, and of the first row of data."""

    header: int | None
    data: int

    @classmethod
    def with_header(cls, position: int) -> "Start":
        return cls(position, position + 1)

    @classmethod
    def without_header(cls, position: int) -> "Start":
        return cls(None, position)


class Doubt(InputError):
    """The top of a table has several readings. The key of each says what it would mean."""

    def __init__(self, text: str, readings: dict[str, Reading]) -> None:
        super().__init__(text)
        self.readings = readings


class Layout:
    """Tells a header from the titles above it and the data below.

    Attributes
    ----------
    known
        The names that a header would have, from a model or from another part of the table.
    needed
        The known names, and those that the options ask for.
    numeric
        The columns that hold numbers or vectors.
    decorated
        The numeric columns that have a currency, a per cent sign or brackets.
    """

    def __init__(self, rows: list[Record], options: ReadOptions) -> None:
        self.rows = rows
        self.width = usual_width(rows)
        self.missing = set(options.missing_spellings)
        self.known = {folded(name) for name in options.known_names or ()}
        asked_for = [*options.categorical, *(options.columns or ())]
        self.needed = self.known | {folded(name) for name in asked_for}

        full_rows = [row for row in rows if len(row.cells) == self.width]
        second_half = full_rows[len(full_rows) // 2 :]
        columns = cells_by_column(second_half[-_LATE_ROWS:], self.width, self.missing)
        self.numeric = [
            column
            for column, cells in enumerate(columns)
            if are_mostly_numbers(cells) or vectors_in(cells)
        ]
        self.decorated = {column for column in self.numeric if unit_of(columns[column]) is not None}

    def find_start(self) -> Start:
        """Where the header and the data are. Raises Doubt if only the user can tell."""
        if not self.numeric:
            top = self.first_wide_row()
            if self._is_header_above_words(self.rows[top]):
                return Start.with_header(top)

        start = self._guess_start()
        if start.header is not None:
            self._check_single_header(start.header)
        return start

    def first_wide_row(self) -> int:
        """The position of the first row that is more than a title."""
        if self.width > 1:
            for position, row in enumerate(self.rows):
                if self._has_width_of_header(row) and not self._is_title(row):
                    return position
        return 0

    def is_data(self, row: Record) -> bool:
        if len(row.cells) != self.width:
            return False
        numbers, _ = self._numbers_and_words(row)
        return 2 * len(numbers) >= max(1, len(self.numeric))

    def _guess_start(self) -> Start:
        rows = self.rows
        first = self._first_like_data()
        if self._is_title_like_data(first):
            return Start.with_header(first + 1)

        wordy = next((n for n in reversed(range(first)) if self._is_wordy(rows[n])), None)
        is_below_full_header = wordy == first - 1 and all(rows[first - 1].cells[1:])
        if not is_below_full_header and self._is_numeric_header(first):
            return Start.with_header(first)
        if wordy is not None:
            return Start.with_header(wordy)
        if first > 0 and self._is_numeric_header_without_corner(first - 1):
            return Start.with_header(first - 1)
        return self._start_with_gaps(first)

    def _first_like_data(self) -> int:
        for position, row in enumerate(self.rows):
            if self.is_data(row):
                return position
        return min(1, len(self.rows) - 1)

    def _is_title_like_data(self, position: int) -> bool:
        """Whether a row such as "Year, 2024" is a title. No header would follow real data."""
        if position + 2 >= len(self.rows) or not self._is_wordy(self.rows[position + 1]):
            return False
        numbers, words = self._numbers_and_words(self.rows[position])
        return bool(words) and len(numbers) <= _MOST_NUMBERS_IN_TITLE

    def _start_with_gaps(self, first: int) -> Start:
        """The start of a table whose first rows may have too few numbers to look like data."""
        while first > 0:
            above = self.rows[first - 1]
            numbers, words = self._numbers_and_words(above)
            if not words and not self._is_title(above):
                first -= 1
            elif not numbers or not self._has_width_of_header(above):
                break
            elif self._is_numeric_header(first - 1):
                return Start.with_header(first - 1)
            else:
                return Start.without_header(first - 1)
        return Start.without_header(first)

    def _check_single_header(self, header: int) -> None:
        top = header
        while top > 0 and self._is_rival_header(self.rows[top - 1], self.rows[top]):
            top -= 1
        bottom = self._last_like_header(header)
        if top == bottom or not self.numeric:
            return

        top_line = self._line_of(top)
        bottom_line = self._line_of(bottom)
        data_line = self._line_of(bottom + 1)
        raise Doubt(
            f"Any of lines {top_line} to {bottom_line} could be the header.",
            {
                "the first": Reading(top_line, data_line),
                "the last": Reading(bottom_line, data_line),
            },
        )

    def _is_rival_header(self, upper: Record, lower: Record) -> bool:
        """Whether the upper row could be the names, and the lower one units, or data in words."""
        if upper.last_line + 1 != lower.first_line or len(upper.cells) != len(lower.cells):
            return False
        headings = [upper.cells[column] for column in self.numeric if column < len(upper.cells)]
        return self._is_wordy(upper) and all(headings)

    def _last_like_header(self, header: int) -> int:
        """The position of the last row above the data that could still be part of the header."""
        last = header
        for position in range(header + 1, len(self.rows) - 1):
            row = self.rows[position]
            if self.is_data(row):
                if position == header + 1 and self._is_second_header(position):
                    return position
                break
            if self._is_wordy(row) or len(row.cells) < self.width - 1:
                last = position
        return last

    def _is_second_header(self, position: int) -> bool:
        """Whether the row below the names has more of them in numbers, such as wavelengths."""
        if self.known or len(self.numeric) < _LEAST_NUMBERS_IN_SECOND_HEADER:
            return False
        _, words = self._numbers_and_words(self.rows[position])
        return not words and bool(self._numbers_name_columns(position))

    def _is_numeric_header_without_corner(self, position: int) -> bool:
        n_cells = len(self.rows[position].cells)
        if n_cells != self.width - 1 or n_cells < _LEAST_NUMBERS_WITHOUT_CORNER:
            return False
        return self._is_numeric_header(position)

    def _is_numeric_header(self, position: int) -> bool:
        """Whether a row of numbers names the columns. Raises Doubt if only the user can tell."""
        verdict = self._numbers_name_columns(position)
        if verdict is not None:
            return verdict
        # If the known names are all words, then numbers are not those names.
        if self.known and not any(map(looks_numeric, self.known)):
            return False

        row = self.rows[position]
        shown = ", ".join(row.cells[:_CELLS_IN_MESSAGE])
        raise Doubt(
            f"Line {row.first_line} ({shown}, ...) could be names or data.",
            {
                "names": Reading(row.first_line, self._line_of(position + 1)),
                "data": Reading(None, row.first_line),
            },
        )

    def _numbers_name_columns(self, position: int) -> bool | None:
        """Whether a row of numbers names the columns, or None if it could be either."""
        cells = self.rows[position].cells
        if len(cells) < self.width - 1:
            return False
        if len(cells) == self.width - 1:
            # R gives its row names no heading.
            cells = ["", *cells]
        if folded(cells[0]) in HEADINGS_OF_TAXA:
            return True
        if self.known and self.known <= {folded(cell) for cell in cells}:
            return True

        columns = [column for column in self.numeric if self._is_number(cells[column], column)]
        numbers = [cells[column] for column in columns]
        other_columns = set(self.numeric) - set(columns)
        has_words = any(cells[column] not in self.missing for column in other_columns)
        following = self.rows[position + 1 : position + 2 + n_probed_rows(self.width)]
        below = [[row.cells[n] for n in columns] for row in following if self.is_data(row)]

        verdict = names_columns(numbers, below, has_words)
        if verdict is None and not cells[0] and len(numbers) >= _LONG_ROW:
            return names_columns(numbers, below, has_words=True)
        return verdict

    def _is_header_above_words(self, row: Record) -> bool:
        """In a table with no numbers, any row of words is a header if it has the needed names."""
        cells = set(row.cells) - self.missing
        are_words = bool(cells) and not any(map(looks_numeric, cells))
        return are_words and self.needed <= {folded(cell) for cell in row.cells}

    def _is_wordy(self, row: Record) -> bool:
        """Whether a row fills about half the numeric columns or more, and mostly with words."""
        numbers, words = self._numbers_and_words(row)
        is_filled = 2 * (len(words) + len(numbers) + 1) > len(self.numeric)
        return is_filled and len(words) > len(numbers) and self._has_width_of_header(row)

    def _is_title(self, row: Record) -> bool:
        filled = [cell for cell in row.cells if cell not in self.missing]
        return len(filled) == 1 and not looks_numeric(filled[0]) and not any(row.cells[1:])

    def _has_width_of_header(self, row: Record) -> bool:
        """A header may lack its first cell, or have empty ones at its end."""
        return len(row.cells) >= self.width - 1 and not any(row.cells[self.width :])

    def _is_number(self, cell: str, column: int) -> bool:
        """Whether a cell is a value of its column. Above plain numbers, 5% and (1) are names."""
        if is_vector(cell):
            return True
        return looks_numeric(cell) if column in self.decorated else is_plain_number(cell)

    def _numbers_and_words(self, row: Record) -> tuple[list[str], list[str]]:
        """The numbers and the words that a row has in the numeric columns."""
        numbers = []
        words = []
        for column in self.numeric:
            if column >= len(row.cells):
                break
            cell = row.cells[column]
            if self._is_number(cell, column):
                numbers.append(cell)
            elif cell not in self.missing:
                words.append(cell)
        return numbers, words

    def _line_of(self, position: int) -> int:
        """The line of the row at this position, or of the last row if it is beyond them."""
        return self.rows[min(position, len(self.rows) - 1)].first_line
