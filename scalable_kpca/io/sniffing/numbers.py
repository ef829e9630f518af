"""How numbers are written in a table."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ...errors import InputError
from ..options import ReadOptions
from ..table import FORMULAS, WITH_UNITS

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


_POINT = NumberStyle.with_decimal(".")
_COMMA = NumberStyle.with_decimal(",")
_EITHER = re.compile(f"{_POINT.pattern}|{_COMMA.pattern}")


_UNIT = "(?:[A-Z]{0,2}[$]|[%¢£¥₩₪₫€₱₹₺₽])"
_DECORATION = re.compile(f"{_UNIT}|^[(]")
_MEASURE = re.compile(r"([<>≤≥~] ?|[A-Z]{3} )?[-+]?[\d,]+([.,]\d+)?([^\d.,][^\d]{0,5})?")


def rewrites(unit: str = _UNIT) -> dict[str, str]:
    """From how accounts write an amount to a plain number, for both Python and Arrow."""
    space = "[ \u00a0\u202f]*"
    return {
        f"^{unit}{space}-$": "0",
        f"^([(+\u2212-]?){space}{unit}{space}": r"\1",
        f"{space}{unit}([)]?)$": r"\1",
        "^[(](.+)[)]$": r"-\1",
    }


def undecorated(cell: str) -> str:
    for pattern, replacement in rewrites().items() if _DECORATION.search(cell) else ():
        cell = re.sub(pattern, replacement, cell)
    return cell


def is_plain_number(cell: str) -> bool:
    return _EITHER.match(cell) is not None


def looks_numeric(cell: str) -> bool:
    return is_plain_number(cell) or is_plain_number(undecorated(cell))


def unit_of(cells: list[str]) -> str | None:
    """A column's commonest currency or per cent sign. With brackets alone it is "", else None."""
    decorated = [cell for cell in cells if _DECORATION.search(cell) and looks_numeric(cell)]
    units = Counter(unit for cell in decorated for unit in re.findall(_UNIT, cell))
    return max(units, key=units.__getitem__, default="") if decorated else None


def why_no_number(cells: list[str]) -> str:
    """Of a column that is mostly text. Some reasons put it in doubt that it may be left out."""
    if all(cell.startswith("=") for cell in cells):
        return FORMULAS
    found = [each for cell in cells if (each := _MEASURE.fullmatch(cell)) and any(each.group(1, 3))]
    units = {each.group(1, 3) for each in found}
    has_fractions = any(each[2] for each in found)
    is_spaced = len(units) == 1 and " " in found[0][0]  # unlike a seat, or "1st"
    is_measured = 2 * len(found) > len(cells) and (is_spaced or (has_fractions and len(units) < 9))
    return WITH_UNITS if is_measured else "text or dates"


def guess_style(
    cells: Iterable[tuple[int, str]], separator: str, options: ReadOptions
) -> NumberStyle:
    """The style of these (line, cell) pairs. 1,234 alone is ambiguous, but 0,5 beside it is not."""
    if options.thousands is not None:
        decimal = options.decimal or ("," if options.thousands == "." else ".")
        if decimal == options.thousands:
            raise InputError(
                "--decimal and --thousands name the same character. Change one of them."
            )
        return NumberStyle(decimal, options.thousands)
    if options.decimal is not None:
        return NumberStyle.with_decimal(options.decimal)
    votes = 0
    unclear = None
    for line, cell in cells:
        if "." in cell or "," in cell:
            cell = undecorated(cell)
            point = _POINT.reads(cell)
            comma = _COMMA.reads(cell)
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
