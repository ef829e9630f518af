"""How to read a data file. Whatever is None is guessed."""

import re
from dataclasses import dataclass

USUAL_MISSING = (
    *("", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "-nan", "null", "NULL", "Null"),
    *("None", "?", "#N/A", "#NA", "<NA>", "***", "****"),
)


@dataclass(frozen=True)
class ReadOptions:
    columns: tuple[str, ...] | None = None
    id_column: str | None = None
    drop_missing: bool = False
    na_values: tuple[str, ...] = ()
    separator: str | None = None  # " " stands for any run of white space
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    key: str | None = None  # an array of a container, or a sheet of a workbook
    model_columns: tuple[str, ...] | None = None  # the names that a fitted model expects
    model_width: int | None = None

    @property
    def missing_spellings(self) -> list[str]:
        return [*USUAL_MISSING, *self.na_values]

    @property
    def missing_numbers(self) -> tuple[float, ...]:
        """The spellings that are numbers, so that -200 also matches -200.0."""
        written = (text.replace(",", ".") for text in self.na_values)
        return tuple(float(text) for text in written if re.fullmatch(r"[+-]?\d+\.?\d*", text))
