"""How numbers are written in a table."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ...errors import InputError
from ..options import ReadOptions
from ..table import FORMULAS, WITH_UNITS

# Spaces and apostrophes between digits can only group them, whatever the decimal mark is.
_ALWAYS_THOUSANDS = " \u00a0\u202f'\u2019"

# A unit is a currency sign, as in $, US$ or €, or a per cent sign.
_UNIT = "(?:[A-Z]{0,2}[$]|[%¢£¥₩₪₫€₱₹₺₽])"
# Accounts decorate a number with a unit, or with brackets if it is negative.
_DECORATION = re.compile(f"{_UNIT}|^[(]")
# A measurement is a number with text that cannot be dropped, as in <0.5, USD 12 or 3 kg.
_MEASUREMENT = re.compile(
    r"(?P<prefix>[<>≤≥~] ?|[A-Z]{3} )?"
    r"[-+]?[\d,]+(?P<fraction>[.,]\d+)?"
    r"(?P<suffix>[^\d.,][^\d]{0,5})?"
)
# A column with more kinds of text around its numbers than this holds codes.
_MOST_UNITS = 8


@dataclass(frozen=True)
class NumberStyle:
    """The decimal mark, and a string of every mark that may group digits."""

    decimal: str
    thousands: str

    @classmethod
    def with_decimal(cls, decimal: str) -> "NumberStyle":
        return cls(decimal, _ALWAYS_THOUSANDS + ("," if decimal == "." else "."))

    @property
    def pattern(self) -> str:
        """A regular expression that both Python and Arrow read."""
        point = f"[{self.decimal}]"
        whole = "[0-9]+"
        if self.thousands:
            whole += f"|[1-9][0-9]{{0,2}}(?:[{self.thousands}][0-9]{{3}})+"
        digits = f"(?:(?:{whole})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
        return f"^[+\u2212-]?(?:{digits}|(?i:inf|infinity))$"

    def reads(self, cell: str) -> bool:
        return re.match(self.pattern, cell) is not None


_POINT = NumberStyle.with_decimal(".")
_COMMA = NumberStyle.with_decimal(",")
_EITHER = re.compile(f"{_POINT.pattern}|{_COMMA.pattern}")


def rewrites(unit: str = _UNIT) -> dict[str, str]:
    """Patterns and replacements that make an amount a plain number, for both Python and Arrow."""
    space = "[ \u00a0\u202f]*"
    dash_for_zero = f"^{unit}{space}-$"
    unit_before = f"^([(+\u2212-]?){space}{unit}{space}"
    unit_after = f"{space}{unit}([)]?)$"
    brackets_for_minus = "^[(](.+)[)]$"
    return {dash_for_zero: "0", unit_before: r"\1", unit_after: r"\1", brackets_for_minus: r"-\1"}


def undecorated(cell: str) -> str:
    """The cell without its unit, and with a minus sign in place of brackets."""
    if _DECORATION.search(cell):
        for pattern, replacement in rewrites().items():
            cell = re.sub(pattern, replacement, cell)
    return cell


def is_plain_number(cell: str) -> bool:
    return _EITHER.match(cell) is not None


def looks_numeric(cell: str) -> bool:
    return is_plain_number(cell) or is_plain_number(undecorated(cell))


def unit_of(cells: list[str]) -> str | None:
    """A column's commonest currency or per cent sign. With brackets alone it is "", else None."""
    decorated = [cell for cell in cells if _DECORATION.search(cell) and looks_numeric(cell)]
    if not decorated:
        return None
    units = Counter(unit for cell in decorated for unit in re.findall(_UNIT, cell))
    return max(units, key=lambda unit: units[unit], default="")


def _are_measurements(cells: list[str]) -> bool:
    matches = filter(None, map(_MEASUREMENT.fullmatch, cells))
    found = [match for match in matches if match["prefix"] or match["suffix"]]
    if 2 * len(found) <= len(cells):
        return False

    units = {match.group("prefix", "suffix") for match in found}
    # A space or a fraction tells a measurement from a seat such as 12A, or a rank such as 1st.
    has_one_spaced_unit = len(units) == 1 and " " in found[0].group()
    has_fractions = any(match["fraction"] for match in found)
    return has_one_spaced_unit or (has_fractions and len(units) <= _MOST_UNITS)


def why_no_number(cells: list[str]) -> str:
    """Why a column of mostly text is no feature. Some reasons forbid leaving it out unasked."""
    if all(cell.startswith("=") for cell in cells):
        return FORMULAS
    if _are_measurements(cells):
        return WITH_UNITS
    return "text or dates"


def _given_style(options: ReadOptions) -> NumberStyle | None:
    if options.thousands is not None:
        decimal = options.decimal or ("," if options.thousands == "." else ".")
        if decimal == options.thousands:
            raise InputError(
                "--decimal and --thousands name the same character. Change one of them."
            )
        return NumberStyle(decimal, options.thousands)
    if options.decimal is not None:
        return NumberStyle.with_decimal(options.decimal)
    return None


def guess_style(
    cells: Iterable[tuple[int, str]], separator: str, options: ReadOptions
) -> NumberStyle:
    """The style of these (line, cell) pairs. 1,234 alone is ambiguous, but 0,5 beside it is not."""
    given = _given_style(options)
    if given is not None:
        return given

    votes_for_point = 0
    votes_for_comma = 0
    first_ambiguous = None
    for line, cell in cells:
        if "." not in cell and "," not in cell:
            continue
        number = undecorated(cell)
        fits_point = _POINT.reads(number)
        fits_comma = _COMMA.reads(number)
        if fits_point:
            votes_for_point += 1
        if fits_comma:
            votes_for_comma += 1
        # 1.234 is in doubt only among semicolons, the mark of countries that write thousands so.
        is_ambiguous = fits_point and fits_comma and ("," in number or separator == ";")
        if is_ambiguous and first_ambiguous is None:
            first_ambiguous = (line, number)

    if first_ambiguous is not None and votes_for_point == votes_for_comma:
        line, number = first_ambiguous
        raise InputError(
            f"On line {line}, {number!r} could hold a decimal mark or a thousands "
            "separator, and no other value settles it. Pass --decimal . or --decimal ,"
        )
    return _COMMA if votes_for_comma > votes_for_point else _POINT
