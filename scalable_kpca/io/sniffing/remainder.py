"""The one rule for every guess and every offered flag: a table is nearly all of its file."""

from collections.abc import Iterable
from itertools import islice

from ..plain_text import A_NUMBER
from .comments import MARKS

# A line with fewer numbers than this is a title or a setting, and no data.
_LEAST_NUMBERS = 3
# Lines that could be data may be left out up to this share of a file, or up to so many bytes.
_NEGLIGIBLE_SHARE = 0.1
_NEGLIGIBLE_BYTES = 200
_COMMENT_MARKS = tuple(mark.encode() for mark in MARKS)


def _could_be_data(line: bytes) -> bool:
    n_numbers = len(list(islice(A_NUMBER.finditer(line), _LEAST_NUMBERS)))
    return n_numbers == _LEAST_NUMBERS and not line.lstrip(b'"').startswith(_COMMENT_MARKS)


def is_negligible(passed_over: Iterable[bytes], file_bytes: int) -> bool:
    """Whether these lines may be left out of a file of this size."""
    n_bytes = sum(len(line) for line in passed_over if _could_be_data(line))
    return n_bytes <= max(_NEGLIGIBLE_BYTES, _NEGLIGIBLE_SHARE * file_bytes)
