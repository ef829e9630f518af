"""The values of a column that is to be predicted, held to the same rules as a feature's."""

import numpy as np
import pandas as pd

from ...data.arrays import Array
from ...data.markers import ranges_of
from ...errors import InputError
from ...model.encoding import as_numbers
from ...parallel.runner import Runner
from ..dataset import Dataset
from ..options import ReadOptions
from .screening import check_for_markers

# No more distinct numbers than this may be codes of classes, and then a word is one more class.
_MOST_CLASS_CODES = 10


def target_at(dataset: Dataset, options: ReadOptions, runner: Runner, indices: Array) -> pd.Series:
    """The target in those of these rows that have one, indexed by their position in `indices`."""
    (name,) = dataset.roles.target
    values = dataset.series_at(name, indices, runner)
    is_missing = values.isna() | values.astype(str).str.strip().isin(options.missing_spellings)

    if values.dtype.kind in "OU":
        numbers = pd.to_numeric(values.astype(object), errors="coerce")
        words = np.flatnonzero(numbers.isna() & ~is_missing)
        if not len(words):
            values = numbers
        elif numbers.nunique() > _MOST_CLASS_CODES:
            first = words[indices[words].argmin()]
            raise InputError(
                f"The target {name!r} holds numbers, but also {values[first]!r}, in "
                f"{dataset.locate(indices[first])}. Correct it, or name it in --na-values."
            )

    is_missing |= values.isin(as_numbers(options.na_values))
    if is_missing.any() and options.missing in (None, "error"):
        raise InputError(
            f"The target {name!r} is missing in {is_missing.sum():,} of {len(values):,} sampled "
            f"rows, such as {dataset.locate(indices[is_missing].min())}. Pass --missing drop, to "
            "score only the others."
        )

    values = values[~is_missing]
    if len(values) and values.dtype.kind in "iuf" and not options.no_markers:
        check_for_markers([name], None, ranges_of(values.to_numpy(float)[:, None]))
    return values
