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
    *("", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "-nan", "null", "NULL", "Null"),
    *("None", "?", "#N/A", "#NA", "<NA>", "***", "****"),
)


def as_numbers(spellings: Sequence[str]) -> tuple[float, ...]:
    """Those that are numbers, so that -200 also matches -200.0."""
    written = (text.replace(",", ".") for text in spellings)
    number = r"[+-]?\d+\.?\d*([eE][+-]?\d+)?"
    return tuple(float(text) for text in written if re.fullmatch(number, text))


def _as_level(value: Any) -> str:
    text = re.sub(r"^(-?\d+)\.0*$", r"\1", str(value))
    return text.lower() if text.lower() in ("true", "false") else text


class Category(NamedTuple):
    name: str
    levels: Sequence[str] = ()
    commonest: str = ""

    def found_in(self, column: Any, na_values: Sequence[str]) -> tuple[list[str], Array]:
        """An Arrow column's levels as text, whatever its type, and each row's; -1 if missing."""
        if column.type.num_fields:
            raise InputError(
                f"A column of type {column.type} has no levels. Take it out of --categorical."
            )
        coded = getattr(column, "storage", column).dictionary_encode()
        levels = [*map(_as_level, coded.dictionary.to_pylist())]
        is_kept = ~np.isin(levels, [*{*map(_as_level, na_values)} - {*self.levels}])
        places = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)
        return [*compress(levels, is_kept)], places[coded.indices.fill_null(-1).to_numpy()]

    def of_new_levels(self, new: Sequence[str], rows: str) -> str:
        shown = ", ".join(new[:12]) + " and more" * (len(new) > 12)
        return (
            f"The model has not seen these levels of {self.name}: {shown}. So all columns of "
            f"{self.name} are 0 in {rows}."
        )

    def one_hot(self, column: Any, na_values: Sequence[str], fills: bool) -> Array:
        """A level that is not among `levels` is 0 in every column."""
        found, codes = self.found_in(column, na_values)
        places = {level: n for n, level in enumerate(self.levels)}
        numbers = np.array([places.get(level, -1) for level in [*found, self.commonest]])[codes]
        columns = (numbers[:, None] == np.arange(len(self.levels))).astype(np.float32)
        if not fills:
            columns[codes < 0] = np.nan
        return columns


class Encoding(NamedTuple):
    transpose: bool = False
    name_column: Sequence[str] = ()  # before transposing, the column that named the features,
    not_samples: Sequence[str] = ()  # and those that were excluded
    na_values: Sequence[str] = ()
    no_markers: bool = False
    positions: Sequence[int] | None = None  # of the numeric features, if the file named none
    n_file_columns: int | None = None
    fills: Sequence[float] | None = None  # for a missing value of each numeric feature
    categories: Sequence[Category] = ()  # their columns follow the numeric ones
    weight_column: str | None = None  # which an update reads too
    anndata_key: str | None = None  # the matrix that was fitted, if it was not X

    @classmethod
    def of(cls, entry: Mapping[str, Any] | None) -> "Encoding":
        found = cls(**entry or {})
        return found._replace(categories=[Category(*each) for each in found.categories])

    def entry(self) -> dict[str, Any]:
        return self._asdict() | {"categories": [list(each) for each in self.categories]}

    @property
    def level_names(self) -> list[str]:
        return [f"{each.name}={level}" for each in self.categories for level in each.levels]

    def weights_in(self, X: Any) -> Any:
        """The column of a data frame that the model takes its weights from."""
        names = [*map(folded, map(str, getattr(X, "columns", ())))]
        if (wanted := folded(self.weight_column or "")) not in names:
            raise InputError(
                f"The model takes its weights from the column {self.weight_column!r}, which X "
                "lacks. Add it, or pass sample_weight; 1 counts every row once."
            )
        return X[X.columns[names.index(wanted)]]

    def applied_to(self, frame: Any, names: Sequence[str] | None) -> Any:
        """The features with these names, of a pandas frame that has the file's own columns."""
        import pandas as pd
        import pyarrow as pa

        own = unique_names([*map(str, frame.columns)])
        categorical = [c.name for c in self.categories]
        if names is None:
            is_whole = self.positions is not None and len(own) == self.n_file_columns
            places = (
                [*(self.positions or ()), *find(categorical, own, "")]
                if is_whole
                else [*range(len(own))]
            )
        elif self.categories and {*self.level_names} <= {*own}:  # it has been encoded already
            if self.fills is None and not as_numbers(self.na_values):
                return frame
            return pd.DataFrame(self.filled(frame[names].to_numpy()), frame.index, names)
        else:
            wanted = [*names[: len(names) - len(self.level_names)], *categorical]
            places = find(wanted, own, "the model was fitted on")
        width = len(places) - len(categorical)
        missing = [*USUAL_MISSING, *self.na_values]
        labels = {}
        for each, place in zip(self.categories, places[width:], strict=True):
            labels[each.name] = pa.array(frame.iloc[:, place].astype(object), from_pandas=True)
            if new := sorted(
                {*each.found_in(labels[each.name], self.na_values)[0]} - {*each.levels}
            ):
                warn(each.of_new_levels(new, "their rows"), KernelPCAWarning)
        numeric = frame.iloc[:, places[:width]]
        if any(kind.kind not in "biuf" for kind in numeric.dtypes):
            numeric = numeric.mask(numeric.isin(missing)).apply(pd.to_numeric)
        dtype = np.float32 if (numeric.dtypes == np.float32).all() else float
        values = self.features(numeric.to_numpy(dtype, na_value=np.nan), labels)
        return pd.DataFrame(values, frame.index, names)

    def _filled(self, values: Matrix) -> Matrix:
        dtype = np.result_type(values.dtype, np.float32)
        if (marks := as_numbers(self.na_values)) and not sparse.issparse(values):
            values = np.where(np.isin(values, np.array(marks, dtype)), np.nan, values)
        if self.fills is not None:
            values = np.where(np.isnan(values), np.array(self.fills, dtype), values)
        return values

    def filled(self, features: Matrix) -> Matrix:
        """An array of the model's features, with its markers made missing and its gaps filled."""
        if self.fills is None and not as_numbers(self.na_values):
            return features
        width = features.shape[1] - len(self.level_names)
        return np.concatenate([self._filled(features[:, :width]), features[:, width:]], axis=1)

    def features(self, values: Matrix, labels: Mapping[str, Any]) -> Matrix:
        """With markers made missing, missing values filled, and categories one-hot."""
        values = self._filled(values)
        fills = self.fills is not None
        if not self.categories:
            return values
        return np.hstack(
            [values, *(c.one_hot(labels[c.name], self.na_values, fills) for c in self.categories)]
        )
