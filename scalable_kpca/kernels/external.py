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
    """The values among the training rows that are known so far."""

    def __init__(self, rows: Matrix) -> None:
        size = rows.shape[0]
        self.numbers = {row_key(row): number for number, row in enumerate(each_row(rows))}
        self.values = np.zeros((size, size))
        self.is_known = np.zeros((size, size), bool)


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
        return not hasattr(self.metric, "diag")

    def remember(self, rows: Matrix | None) -> None:
        self._table = None if rows is None else _Table(rows)

    def _values(self, left: list[Any], right: list[Any], pairs: tuple[Array, Array]) -> Array:
        """For the rows at these pairs of places."""
        numbers = self._table.numbers if self._table else {}
        i, j = (
            np.array([numbers.get(row_key(row), -1) for row in rows])[places]
            for rows, places in zip((left, right), pairs, strict=True)
        )
        values = np.empty(len(i))
        is_known = np.zeros(len(i), bool)
        table = self._table
        is_tabled, i, j = np.minimum(i, j) >= 0, np.minimum(i, j), np.maximum(i, j)
        if table:
            is_known = is_tabled & table.is_known[i, j]
            values[is_known] = table.values[i, j][is_known]
        for n in np.flatnonzero(~is_known):
            place = i[n], j[n]
            if table and is_tabled[n] and table.is_known[place]:  # its mirror image came first
                values[n] = table.values[place]
                continue
            values[n] = self.metric(left[pairs[0][n]], right[pairs[1][n]], **self.options)
            if table and is_tabled[n]:
                table.values[place] = values[n]
                table.is_known[place] = True
        return values

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        if not self.takes_raw_rows:
            return pairwise_kernels(X, Y, metric=self.metric, **self.options)
        left = each_row(X)
        right = each_row(Y)
        pairs = np.divmod(np.arange(len(left) * len(right)), len(right))
        return self._values(left, right, pairs).reshape(len(left), len(right))

    def diagonal(self, X: Matrix) -> Array:
        if not self.takes_raw_rows:
            return super().diagonal(X)
        return self._values(rows := each_row(X), rows, (np.arange(len(rows)),) * 2)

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
