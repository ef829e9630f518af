"""How numbers are written in a table."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...errors import InputError
from ..options import ReadOptions

_ALWAYS_THOUSANDS = " \u00a0\u202f'\u2019"


@dataclass(frozen=True)
class NumberStyle:
    decimal: str
    thousands: str  # every mark that may group digits

    @classmethod
    def with_decimal(cls, decimal: str) -> "NumberStyle":
        return cls(decimal, _ALWAYS_THOUSANDS + ("," if decimal == "." else "."))

    @property
    def pattern(self) -> str:
        """A regular expression that both Python and Arrow read."""
        point = f"[{self.decimal}]"
        grouped = f"|[1-9][0-9]{{0,2}}(?:[{self.thousands}][0-9]{{3}})+" if self.thousands else ""
        digits = f"(?:(?:[0-9]+{grouped})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
        return f"^[+\u2212-]?(?:{digits}|(?i:inf|infinity))$"

    def reads(self, cell: str) -> bool:
        return re.match(self.pattern, cell) is not None


_POINT, _COMMA = NumberStyle.with_decimal("."), NumberStyle.with_decimal(",")
_EITHER = re.compile(f"{_POINT.pattern}|{_COMMA.pattern}")


def looks_numeric(cell: str) -> bool:
    return _EITHER.match(cell) is not None


def guess_style(
    cells: Iterable[tuple[int, str]], separator: str, options: ReadOptions
) -> NumberStyle:
    """The style of these (line, cell) pairs. 1,234 alone is ambiguous, but 0,5 beside it is not."""
    if options.thousands is not None:
        decimal = options.decimal or ("," if options.thousands == "." else ".")
        if decimal == options.thousands:
            raise InputError("--decimal and --thousands must differ.")
        return NumberStyle(decimal, options.thousands)
    if options.decimal is not None:
        return NumberStyle.with_decimal(options.decimal)
    votes, unclear = 0, None
    for line, cell in cells:
        if "." in cell or "," in cell:
            point, comma = _POINT.reads(cell), _COMMA.reads(cell)
            votes += point - comma
            # Semicolons are the mark of countries that write 1.234 for a thousand and more.
            if point and comma and ("," in cell or separator == ";"):
                unclear = unclear or (line, cell)
    if unclear and not votes:
        raise InputError(
            f"On line {unclear[0]}, {unclear[1]!r} could hold a decimal mark or a thousands "
            "separator, and no other value settles it. Pass --decimal . or --decimal ,"
        )
    return _COMMA if votes < 0 else _POINT
