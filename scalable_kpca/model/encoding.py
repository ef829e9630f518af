"""How a file's columns became features. A model keeps it, so that new rows are treated alike."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix
from ..data.names import find, folded, unique_names
from ..errors import InputError, KernelPCAWarning, warn

USUAL_MISSING = (
    "", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "-nan", "null", "NULL", "Null",
    "None", "?", "#N/A", "#NA", "<NA>", "***", "****",
)  # fmt: skip
_MOST_SHOWN_LEVELS = 12


def as_numbers(spellings: Sequence[str]) -> tuple[float, ...]:
    """The values of those spellings that are numbers, so that -200 also matches -200.0."""
    written = (text.replace(",", ".") for text in spellings)
    number = r"[+-]?\d+\.?\d*([eE][+-]?\d+)?"
    return tuple(float(text) for text in written if re.fullmatch(number, text))


def _as_level(value: Any) -> str:
    """A value as text, in which 1.0 is the same level as 1, and True the same as true."""
    text = re.sub(r"^(-?\d+)\.0*$", r"\1", str(value))
    return text.lower() if text.lower() in ("true", "false") else text


class Category(NamedTuple):
    name: str
    levels: Sequence[str] = ()
    commonest: str = ""

    def found_in(self, column: Any, na_values: Sequence[str]) -> tuple[list[str], Array]:
        """An Arrow column's levels as text, and the number of each row's level or -1 if missing."""
        if column.type.num_fields:
            raise InputError(
                f"A column of type {column.type} has no levels. Take it out of --categorical."
            )
        coded = getattr(column, "storage", column).dictionary_encode()
        levels = [_as_level(value) for value in coded.dictionary.to_pylist()]
        missing = {_as_level(value) for value in na_values} - set(self.levels)
        is_kept = ~np.isin(levels, list(missing))

        # A null has the index -1, and so takes the code that is appended here.
        codes = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)
        indices = coded.indices.fill_null(-1).to_numpy()
        return list(compress(levels, is_kept)), codes[indices]

    def of_new_levels(self, new: Sequence[str], rows: str) -> str:
        """The warning that these rows have levels which the model has not seen."""
        shown = ", ".join(new[:_MOST_SHOWN_LEVELS])
        if len(new) > _MOST_SHOWN_LEVELS:
            shown += " and more"
        return (
            f"The model has not seen these levels of {self.name}: {shown}. So all columns of "
            f"{self.name} are 0 in {rows}."
        )

    def one_hot(self, column: Any, na_values: Sequence[str], fills: bool) -> Array:
        """A column for each of `levels`. Any other level is 0 in every column."""
        found, codes = self.found_in(column, na_values)
        places = {level: n for n, level in enumerate(self.levels)}
        # A missing value has the code -1, and so takes the commonest level, which comes last.
        numbers = np.array([places.get(level, -1) for level in [*found, self.commonest]])[codes]
        columns = (numbers[:, None] == np.arange(len(self.levels))).astype(np.float32)
        if not fills:
            columns[codes < 0] = np.nan
        return columns


class Encoding(NamedTuple):
    """What was done to a file's columns before the fit.

    Attributes
    ----------
    name_column : sequence of str
        Before transposing, the column that named the features.
    not_samples : sequence of str
        Before transposing, the columns that were excluded.
    positions : sequence of int, or None
        Where the numeric features stand, if the file named none.
    fills : sequence of float, or None
        What replaces a missing value of each numeric feature.
    categories : sequence of Category
        Their one-hot columns follow the numeric ones.
    weight_column : str or None
        The column of weights, which an update reads too.
    anndata_key : str or None
        The matrix that was fitted, if it was not X.
    id_columns : sequence of str
        The columns that named or numbered the rows, by which alarms are reported.
    """

    transpose: bool = False
    name_column: Sequence[str] = ()
    not_samples: Sequence[str] = ()
    na_values: Sequence[str] = ()
    no_markers: bool = False
    positions: Sequence[int] | None = None
    n_file_columns: int | None = None
    fills: Sequence[float] | None = None
    categories: Sequence[Category] = ()
    weight_column: str | None = None
    anndata_key: str | None = None
    id_columns: Sequence[str] = ()

    @classmethod
    def of(cls, entry: Mapping[str, Any] | None) -> "Encoding":
        if not entry:
            return cls(categories=[])
        found = cls(**entry)
        return found._replace(categories=[Category(*each) for each in found.categories])

    def entry(self) -> dict[str, Any]:
        return self._asdict() | {"categories": [list(each) for each in self.categories]}

    @property
    def level_names(self) -> list[str]:
        return [f"{each.name}={level}" for each in self.categories for level in each.levels]

    @property
    def _changes_numbers(self) -> bool:
        """Whether it fills gaps, or takes some numbers for missing values."""
        return self.fills is not None or bool(as_numbers(self.na_values))

    def weights_in(self, X: Any) -> Any:
        """The column of a data frame that the model takes its weights from."""
        names = [folded(str(name)) for name in getattr(X, "columns", ())]
        wanted = folded(self.weight_column or "")
        if wanted not in names:
            raise InputError(
                f"The model takes its weights from the column {self.weight_column!r}, which X "
                "lacks. Add it, or pass sample_weight; 1 counts every row once."
            )
        return X[X.columns[names.index(wanted)]]

    def applied_to(self, frame: Any, names: Sequence[str] | None) -> Any:
        """The features with these names, of a pandas frame that has the file's columns."""
        import pandas as pd

        columns = unique_names([str(name) for name in frame.columns])
        is_encoded = bool(self.categories) and set(self.level_names) <= set(columns)
        if names is not None and is_encoded:
            if not self._changes_numbers:
                return frame
            return pd.DataFrame(self.filled(frame[names].to_numpy()), frame.index, names)

        places = self._places(columns, names)
        n_numeric = len(places) - len(self.categories)
        labels = self._labels(frame, places[n_numeric:])
        numbers = self._numbers(frame.iloc[:, places[:n_numeric]])
        return pd.DataFrame(self.features(numbers, labels), frame.index, names)

    def _places(self, columns: Sequence[str], names: Sequence[str] | None) -> Sequence[int]:
        """Where the numeric features stand among these columns, and then the categories."""
        categorical = [category.name for category in self.categories]
        if names is not None:
            numeric = names[: len(names) - len(self.level_names)]
            return find([*numeric, *categorical], columns, "the model was fitted on")
        if self.positions is not None and len(columns) == self.n_file_columns:
            return [*self.positions, *find(categorical, columns, "")]
        return list(range(len(columns)))

    def _labels(self, frame: Any, places: Sequence[int]) -> dict[str, Any]:
        """Each category's column as an Arrow array, with a warning if it has new levels."""
        import pyarrow as pa

        labels = {}
        for category, place in zip(self.categories, places, strict=True):
            column = pa.array(frame.iloc[:, place].astype(object), from_pandas=True)
            found, _ = category.found_in(column, self.na_values)
            new = sorted(set(found) - set(category.levels))
            if new:
                warn(category.of_new_levels(new, "their rows"), KernelPCAWarning)
            labels[category.name] = column
        return labels

    def _numbers(self, frame: Any) -> Array:
        """A frame's values as floats, with NaN for any text that means a missing value."""
        import pandas as pd

        if any(dtype.kind not in "biuf" for dtype in frame.dtypes):
            is_missing = frame.isin([*USUAL_MISSING, *self.na_values])
            frame = frame.mask(is_missing).apply(pd.to_numeric)
        dtype = np.float32 if (frame.dtypes == np.float32).all() else float
        return frame.to_numpy(dtype, na_value=np.nan)

    def _filled(self, values: Matrix) -> Matrix:
        dtype = np.result_type(values.dtype, np.float32)
        marks = as_numbers(self.na_values)
        if marks and not sparse.issparse(values):
            values = np.where(np.isin(values, np.array(marks, dtype)), np.nan, values)
        if self.fills is not None:
            values = np.where(np.isnan(values), np.array(self.fills, dtype), values)
        return values

    def filled(self, features: Matrix) -> Matrix:
        """An array of the model's features, with its markers made missing and its gaps filled."""
        if not self._changes_numbers:
            return features
        width = features.shape[1] - len(self.level_names)
        return np.concatenate([self._filled(features[:, :width]), features[:, width:]], axis=1)

    def features(self, values: Matrix, labels: Mapping[str, Any]) -> Matrix:
        """The features: markers made missing, missing values filled, and categories one-hot."""
        values = self._filled(values)
        if not self.categories:
            return values
        fills = self.fills is not None
        one_hots = [
            category.one_hot(labels[category.name], self.na_values, fills)
            for category in self.categories
        ]
        return np.hstack([values, *one_hots])
