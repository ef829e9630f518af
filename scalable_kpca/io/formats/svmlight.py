"""The svmlight format: on each line a label, and pairs of a column's index and its value.

Columns are named by their index in the file, so that a later file which happens not to use index
0, or the last index, still lines up with the model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...data.names import counted
from ...errors import InputError
from ...storage.locations import Location
from ..options import ReadOptions
from ..plain_text import unzipped
from ..table import Table
from .matrices import in_memory


def _labels(targets: Sequence[Sequence[float]]) -> Any:
    """A number for each row or, unless every row has just one, its numbers as text."""
    if all(len(target) == 1 for target in targets):
        return pa.array([target[0] for target in targets])
    return pa.array([",".join(f"{value:g}" for value in target) for target in targets])


def read_svmlight(path: Location, options: ReadOptions) -> Table:
    from sklearn.datasets import load_svmlight_file

    with unzipped(path) as file:
        X, targets = load_svmlight_file(file, zero_based=True, multilabel=True)
    first = 0 if (X.indices == 0).any() or options.first_index == 0 else 1
    stop = X.shape[1]
    if options.first_index not in (None, first):
        raise InputError(f"{path} uses the index 0. Leave out --first-index.")

    model = options.model
    notes = ["Read as svmlight."]
    is_named = True
    if model and model.names and all(name.isdecimal() for name in model.names):
        # The model's columns are named by their indices too.
        known = [int(name) for name in model.names]
        if first == 0 and model.names[0] == "1" and stop <= known[-1]:
            raise InputError(
                f"{path} counts its columns from 0, but the model's file counted from 1. Write it "
                "with the same base."
            )
        first = min(first, known[0])
        stop = max(stop, known[-1] + 1)
        if n_unknown := np.isin(X.indices, known, invert=True).sum():
            notes.append(
                f"warning: Left out {counted(n_unknown, 'value')} in columns that the model lacks."
            )
    elif model:
        # The model's columns can be matched only by their order.
        is_named = False
        width = len(model.means)
        if first == 1 and stop <= width and options.first_index is None:
            raise InputError(
                f"{path} uses neither index 0 nor {width}, so its columns could be "
                "counted from 0 or from 1. Pass --first-index 0 or --first-index 1."
            )
        stop = max(stop, first + width)

    X.resize(X.shape[0], stop)
    names = [str(index) for index in range(first, stop)]
    table = in_memory(X[:, first:], path, names, {"label": _labels(targets)})
    return table._replace(is_named=is_named, notes=notes)
