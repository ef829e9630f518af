"""Finding the header and the first row of data in a text table."""

from ...data.names import folded
from ...errors import InputError
from ..options import ReadOptions
from .headers import names_columns
from .numbers import is_plain_number, looks_numeric, unit_of
from .records import Record, are_mostly_numbers, usual_width
from .vectors import is_vector, vectors_in

HEADINGS_OF_TAXA = ("otu id", "otu_id", "otuid", "asv id", "asv_id")
_LONG_ROW = 8
Reading = tuple[int | None, int]  # the header's line, if there is one, and the first line of data


class Doubt(InputError):
    """The top of a table has several readings, each under what it would mean."""

    def __init__(self, text: str, readings: dict[str, Reading]) -> None:
        super().__init__(text)
        self.readings = readings


class Layout:
    """Tells a header from the titles above it and the data below."""

    def __init__(self, rows: list[Record], options: ReadOptions) -> None:
        self.rows = rows
        self.missing = set(options.missing_spellings)
        self.known = {folded(name) for name in options.known_names or ()}
        self.needed = self.known | {*map(folded, [*options.categorical, *(options.columns or ())])}
        self.width = usual_width(rows)
        full = [row for row in rows if len(row.cells) == self.width]
        late = full[len(full) // 2 :][-100:]
        cells = [
            [r.cells[c] for r in late if r.cells[c] not in self.missing] for c in range(self.width)
        ]
        self.numeric = [
            c for c in range(self.width) if are_mostly_numbers(cells[c]) or vectors_in(cells[c])
        ]
        self.decorated = {c for c in self.numeric if unit_of(cells[c]) is not None}

    def _is_number(self, cell: str, column: int) -> bool:
        """Above plain numbers, 5% and (1) are names."""
        if is_vector(cell):
            return True
        return looks_numeric(cell) if column in self.decorated else is_plain_number(cell)

    def _split(self, row: Record) -> tuple[list[str], list[str]]:
        """The numbers and the words that a row has in the numeric columns."""
        numbers = list[str]()
        words = list[str]()
        for c in self.numeric:
            if c < len(row.cells) and self._is_number(row.cells[c], c):
                numbers.append(row.cells[c])
            elif c < len(row.cells) and row.cells[c] not in self.missing:
                words.append(row.cells[c])
        return numbers, words

    def is_data(self, row: Record) -> bool:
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

    def _numeric_header(self, position: int) -> bool | None:
        """Whether a row of numbers names the columns. None if it could be either."""
        row = self.rows[position]
        if len(row.cells) < self.width - 1:
            return False
        cells = [""] * (self.width - len(row.cells)) + row.cells  # R gives row names no heading
        if folded(cells[0]) in HEADINGS_OF_TAXA:
            return True
        if self.known and self.known <= {folded(cell) for cell in cells}:
            return True
        places = [c for c in self.numeric if self._is_number(cells[c], c)]
        following = self.rows[position + 1 : position + 2 + max(20, 50_000 // self.width)]
        below = [[each.cells[c] for c in places] for each in following if self.is_data(each)]
        words = [c for c in self.numeric if cells[c] not in self.missing and c not in places]
        verdict = names_columns([cells[c] for c in places], below, bool(words))
        # Before a long row of numbers, an empty corner counts as a word would.
        if verdict is None and not cells[0] and len(places) >= _LONG_ROW:
            return names_columns([cells[c] for c in places], below, has_words=True)
        return verdict

    def _is_header(self, position: int) -> bool:
        # Where the model's own names are numbers, and these are others, only the user can tell.
        if (verdict := self._numeric_header(position)) is None and (
            not self.known or any(map(looks_numeric, self.known))
        ):
            row = self.rows[position]
            below = self._line(position + 1)
            text = (
                f"Line {row.first_line} ({', '.join(row.cells[:4])}, ...) could be names or data."
            )
            raise Doubt(text, {"names": (row.first_line, below), "data": (None, row.first_line)})
        return bool(verdict)

    def _line(self, position: int) -> int:
        return self.rows[min(position, len(self.rows) - 1)].first_line

    def _several_headers(self, first: int, last: int) -> Doubt:
        top, bottom, start = map(self._line, (first, last, last + 1))
        readings = {"the first": (top, start), "the last": (bottom, start)}
        return Doubt(f"Any of lines {top} to {bottom} could be the header.", dict(readings))

    def _heads_words(self, row: Record) -> bool:
        """With no numbers below to stand out from, words are names, unless others are needed."""
        cells = {*row.cells} - self.missing
        are_words = bool(cells) and not any(map(looks_numeric, cells))
        return are_words and self.needed <= {*map(folded, row.cells)}

    def find_start(self) -> tuple[int | None, int]:
        """The positions of the header, if there is one, and of the first row of data."""
        if not self.numeric and self._heads_words(self.rows[top := self.first_wide_row()]):
            return top, top + 1
        header, start = self._guess_start()
        if header is None:
            return header, start
        rows = self.rows
        top = header
        bottom = header
        while top and self._rivals(rows[top - 1], rows[top]):
            top -= 1
        for position in range(start, len(rows) - 1):
            if self.is_data(rows[position]):
                is_second = position == start and len(self.numeric) > 3 and not self.known
                bottom = (
                    position
                    if is_second
                    and self._numeric_header(position)
                    and not self._split(rows[position])[1]
                    else bottom
                )
                break
            if self._is_wordy(rows[position]) or len(rows[position].cells) < self.width - 1:
                bottom = position
        if top < bottom and self.numeric:
            raise self._several_headers(top, bottom)
        return header, start

    def _guess_start(self) -> tuple[int | None, int]:
        rows = self.rows
        first = next((n for n, row in enumerate(rows) if self.is_data(row)), min(1, len(rows) - 1))
        # A title such as "Year, 2024" can pass for data, but no header follows real data.
        if (
            first + 2 < len(rows)
            and self._is_wordy(rows[first + 1])
            and self._split(rows[first])[1]
            and len(self._split(rows[first])[0]) < 4
        ):
            return first + 1, first + 2
        header = next((n for n in reversed(range(first)) if self._is_wordy(rows[n])), None)
        touches = header is not None and header + 1 == first and all(rows[header].cells[1:])
        if not touches and self._is_header(first):
            return first, first + 1
        if header is not None:
            return header, header + 1
        if (
            first
            and len(rows[first - 1].cells) == self.width - 1 > 2
            and self._is_header(first - 1)
        ):
            return first - 1, first
        while first and not self._split(rows[first - 1])[1] and not self._is_title(rows[first - 1]):
            first -= 1
        if first and self._could_name_columns(above := rows[first - 1]) and self._split(above)[0]:
            return (first - 1, first) if self._is_header(first - 1) else (None, first - 1)
        return None, first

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
