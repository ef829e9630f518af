"""Kernels whose values come from elsewhere: a callable, or a given matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from ..data.arrays import Array, Matrix, dense, each_row, row_key
from ..data.rows import Rows
from ..errors import InputError
from ..parallel import costs
from .base import Kernel


class _Table:
    """The values among the training rows that are known so far, in an upper triangle."""

    def __init__(self, rows: Matrix) -> None:
        size = rows.shape[0]
        self.numbers = {row_key(row): number for number, row in enumerate(each_row(rows))}
        self.values = np.zeros((size, size))
        self.is_known = np.zeros((size, size), bool)

    def numbers_of(self, rows: list[Any]) -> Array:
        """The number of each row in the table, or -1 if it is not a training row."""
        return np.array([self.numbers.get(row_key(row), -1) for row in rows])


class Pairwise(Kernel):
    """A function of two rows, or a kernel of scikit-learn's Gaussian processes."""

    _table: _Table | None = None

    def __init__(self, metric: Callable[..., Any], options: dict[str, Any]) -> None:
        self.metric = metric
        self.options = options

    def __getstate__(self) -> dict[str, Any]:
        return {"metric": self.metric, "options": self.options}

    @property
    def takes_raw_rows(self) -> bool:  # type: ignore[override]
        is_of_gaussian_processes = hasattr(self.metric, "diag")
        return not is_of_gaussian_processes

    def remember(self, rows: Matrix | None) -> None:
        self._table = None if rows is None else _Table(rows)

    def _values(
        self, left: list[Any], right: list[Any], left_places: Array, right_places: Array
    ) -> Array:
        """k(left[i], right[j]) for each pair of places i and j."""
        values = np.empty(len(left_places))
        table = self._table
        if table is None:
            for pair, (i, j) in enumerate(zip(left_places, right_places, strict=True)):
                values[pair] = self.metric(left[i], right[j], **self.options)
            return values

        left_numbers = table.numbers_of(left)[left_places]
        right_numbers = table.numbers_of(right)[right_places]
        lower = np.minimum(left_numbers, right_numbers)
        higher = np.maximum(left_numbers, right_numbers)
        is_tabled = lower >= 0
        is_known = is_tabled & table.is_known[lower, higher]
        values[is_known] = table.values[lower, higher][is_known]

        for n in np.flatnonzero(~is_known):
            entry = lower[n], higher[n]
            # The mirror image of this pair may have come earlier in this loop.
            if is_tabled[n] and table.is_known[entry]:
                values[n] = table.values[entry]
                continue
            values[n] = self.metric(left[left_places[n]], right[right_places[n]], **self.options)
            if is_tabled[n]:
                table.values[entry] = values[n]
                table.is_known[entry] = True
        return values

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        if not self.takes_raw_rows:
            return pairwise_kernels(X, Y, metric=self.metric, **self.options)
        left = each_row(X)
        right = each_row(Y)
        left_places, right_places = np.divmod(np.arange(len(left) * len(right)), len(right))
        return self._values(left, right, left_places, right_places).reshape(len(left), len(right))

    def diagonal(self, X: Matrix) -> Array:
        if not self.takes_raw_rows:
            return super().diagonal(X)
        rows = each_row(X)
        places = np.arange(len(rows))
        return self._values(rows, rows, places, places)

    def value_ns(self, n_features: float) -> float:
        return costs.PYTHON_VALUE_NS if self.takes_raw_rows else super().value_ns(n_features)


class Precomputed(Kernel):
    """Rows already hold kernel values. A training row carries its own number as a last column."""

    has_coordinates = False
    pairing = "lookup"

    def __init__(self) -> None:
        pass

    def of_entries(self, entries: Any) -> Any:
        """The kernel's values, from those of the given matrix."""
        return entries

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        return self.of_entries(dense(X)[:, Y[:, -1].astype(np.intp)])

    def diagonal(self, X: Matrix) -> Array:
        return self.of_entries(X[np.arange(len(X)), X[:, -1].astype(np.intp)])

    def value_ns(self, n_features: float) -> float:
        return costs.LOOKUP_NS

    def training_rows(self, rows: Rows) -> Rows:
        if rows.n_rows != rows.n_columns:
            raise InputError(
                f"A precomputed matrix must be square, got {rows.n_rows} x {rows.n_columns}."
            )
        return rows.numbered()

    def as_points(self, X: Matrix) -> Array:
        return X[:, -1:].copy()
