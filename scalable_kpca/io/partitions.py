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
# A whole number of up to 18 digits fits in an int64.
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_UNPADDED_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def folder_keys(path: Any, base: Location) -> Keys:
    """The keys in a file's path. Their values stay text, since 007 and 7 may be different."""
    keys = {}
    for folder in path.parent.relative_to(base).parts:
        if "=" in folder:
            name, value = folder.split("=", 1)
            keys[unquote(name)] = None if value == _NULL else unquote(value)
    return keys


def key_types(keys: Sequence[Keys], *, as_labels: bool = False) -> dict[str, Any]:
    """The Arrow type of each key, given the keys of every file.

    As in a text table, 007 is a number as a feature, but stays as it is written as a label.
    """
    integer = _UNPADDED_INTEGER if as_labels else _INTEGER
    pairs = [pair for file_keys in keys for pair in file_keys.items()]
    text = {name for name, value in pairs if value is not None and not integer.fullmatch(value)}
    return {name: pa.string() if name in text else pa.int64() for name, _ in pairs}
