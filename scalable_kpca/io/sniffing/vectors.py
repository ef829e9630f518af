"""Vectors that a text table holds in its cells, as in "[0.1, 0.2]"."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.arrays import Array
from ..table import worth_of

# numpy writes three dots in place of the middle of a long vector.
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|NaN|\.\.\."
# Python and JSON write commas, numpy writes spaces, and PostgreSQL writes braces.
_VECTOR = re.compile(rf"[\[{{(]\s*(?:{_NUMBER})(?:[,\s]+(?:{_NUMBER}))++\s*[\]}})]")
# A Python list shows each of numpy's numbers with its type, as in np.float64(0.1).
_NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"


class Vectors(NamedTuple):
    """The length of the vectors in a column, and how many plain columns they count for."""

    length: int
    worth: float


def is_vector(cell: str) -> bool:
    return cell[:1] in "[{(" and _VECTOR.fullmatch(re.sub(_NUMPY_SCALAR, r"\1", cell)) is not None


def vectors_in(cells: list[str]) -> Vectors | None:
    """What the first cells of a column show of its vectors. It is None unless most are such."""
    found = [cell for cell in cells if is_vector(cell)]
    if 2 * len(found) <= len(cells):
        return None

    lengths = Counter(len(re.split(r"[,\s]+", cell[1:-1].strip())) for cell in found)
    length, count = lengths.most_common(1)[0]
    usual_length = length if 2 * count > len(found) else None
    has_fractions = any(re.search(r"\d\.|\.\d|e-", cell) for cell in found)
    return Vectors(length, worth_of(usual_length, has_fractions))


def _words(cells: Any) -> Any:
    """Each vector as an Arrow list of its entries, which are still text."""
    bare = pc.replace_substring_regex(cells, _NUMPY_SCALAR, r"\1")
    inner = pc.utf8_trim(bare, "[]{}() \r\n")
    return pc.ascii_split_whitespace(pc.replace_substring(inner, ",", " "))


def _are_numbers(words: Any) -> Array:
    fits_pattern = pc.match_substring_regex(words, f"^(?:{_NUMBER})$")
    return pc.and_not(fits_pattern, pc.equal(words, "...")).to_numpy(zero_copy_only=False)


def entries(column: Any, length: int, missing: list[str]) -> tuple[Array, int | None]:
    """A row for each cell, and the position of the first that is no vector of this length."""
    written = pc.utf8_trim_whitespace(column.combine_chunks())
    is_present = ~pc.is_in(written, pa.array(missing)).to_numpy(zero_copy_only=False)
    words = _words(written.filter(is_present))

    values = np.full((len(written), length), np.nan)
    is_wrong = pc.list_value_length(words).to_numpy() != length
    if not is_wrong.any():
        try:
            values[is_present] = words.flatten().cast(pa.float64()).to_numpy().reshape(-1, length)
            return values, None
        except pa.ArrowInvalid:
            is_wrong = ~_are_numbers(words.flatten()).reshape(-1, length).all(axis=1)
    return values, int(np.flatnonzero(is_present)[is_wrong.argmax()])
