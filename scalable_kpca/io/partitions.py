"""Folders named `key=value`, which give a column to the parts below them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ..storage.locations import Location

Keys = Mapping[str, str | None]
FROM_FOLDERS = "From the folders' names, and a feature like any other"
_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_keys(path: Any, base: Location) -> Keys:
    """As text, since Arrow's own reader would make one value of 007 and 7."""
    pairs = (part.split("=", 1) for part in path.parent.relative_to(base).parts if "=" in part)
    return {unquote(name): None if value == _NULL else unquote(value) for name, value in pairs}


def key_types(keys: Sequence[Keys], *, as_labels: bool = False) -> dict[str, Any]:
    """As in a text table, 007 is a number as a feature, but stays as it is written as a label."""
    whole = re.compile(r"0|-?[1-9][0-9]{0,17}" if as_labels else r"-?[0-9]{1,18}")
    pairs = [pair for own in keys for pair in own.items()]
    text = {name for name, value in pairs if value is not None and not whole.fullmatch(value)}
    return {name: pa.string() if name in text else pa.int64() for name, _ in pairs}
