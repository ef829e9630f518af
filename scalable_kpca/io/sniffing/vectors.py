"""Vectors that a text table holds in its cells, as in "[0.1, 0.2]"."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.arrays import Array
from ..table import worth_of

# Python and JSON write commas, numpy writes spaces, and PostgreSQL writes braces.
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|NaN|\.\.\."
_VECTOR = re.compile(rf"[\[{{(]\s*(?:{_NUMBER})(?:[,\s]+(?:{_NUMBER}))++\s*[\]}})]")
_SCALAR = r"np\.\w+\(([^()]*)\)"  # as a list shows numpy's own numbers


class Vectors(NamedTuple):
    """A column of them, as its first cells show it."""

    length: int
    worth: float  # in plain columns


def is_vector(cell: str) -> bool:
    return cell[:1] in "[{(" and _VECTOR.fullmatch(re.sub(_SCALAR, r"\1", cell)) is not None


def vectors_in(cells: list[str]) -> Vectors | None:
    found = [cell for cell in cells if is_vector(cell)]
    if 2 * len(found) <= len(cells):
        return None
    lengths = Counter(len(re.split(r"[,\s]+", cell[1:-1].strip())) for cell in found)
    length, count = lengths.most_common(1)[0]
    has_fractions = any(re.search(r"\d\.|\.\d|e-", cell) for cell in found)
    return Vectors(length, worth_of(length if 2 * count > len(found) else None, has_fractions))


def entries(column: Any, length: int, missing: list[str]) -> tuple[Array, int | None]:
    """A row for each cell; and the first cell that is not a vector of this length, if any."""
    written = pc.utf8_trim_whitespace(column.combine_chunks())
    is_present = ~pc.is_in(written, pa.array(missing)).to_numpy(zero_copy_only=False)
    bare = pc.replace_substring_regex(written.filter(is_present), _SCALAR, r"\1")
    inner = pc.utf8_trim(bare, "[]{}() \r\n")
    words = pc.ascii_split_whitespace(pc.replace_substring(inner, ",", " "))
    values = np.full((len(written), length), np.nan)
    is_wrong = pc.list_value_length(words).to_numpy() != length
    if not is_wrong.any():
        try:
            values[is_present] = words.flatten().cast(pa.float64()).to_numpy().reshape(-1, length)
            return values, None
        except pa.ArrowInvalid:
            is_number = pc.match_substring_regex(words.flatten(), f"^(?:{_NUMBER})$")
            is_number = pc.and_not(is_number, pc.equal(words.flatten(), "..."))
            is_wrong = ~is_number.to_numpy(zero_copy_only=False).reshape(-1, length).all(axis=1)
    return values, int(np.flatnonzero(is_present)[is_wrong.argmax()])
