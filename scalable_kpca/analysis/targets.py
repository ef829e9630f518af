"""What a linear model on the scores should predict, and how well it does."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular

from ..data.arrays import TINY, Array
from ..data.inputs import check_unmasked
from ..errors import InputError, check_choice

METRICS = {"accuracy": "accuracy", "r2": "R²"}
_N_FOLDS = 5
# Whole numbers are always classes if they take up to so many values, and never beyond so many.
_FEW_CLASSES = 10
_MANY_CLASSES = 50
# A target with more classes than this is refused.
_MOST_CLASSES = 1000
# A column whose scatter is below this share of its sum of squares holds only rounding error.
_ROUNDING_SHARE = 1e-12
# This shrinks a usual weight by only as much, and tames that of a component on a few outliers.
_PENALTY_PER_ROW = 0.03


class Target(NamedTuple):
    """The values to predict, on a sample of the rows.

    Attributes
    ----------
    values
        The numbers, or the codes of the classes.
    metric
        A key of `METRICS`.
    is_known
        For each sampled row, whether it has one of the values.
    """

    values: Array
    metric: str
    is_known: Array

    @classmethod
    def of(cls, y: Any, n_rows: int, indices: Array, scoring: str | None) -> Self:
        """The target of the rows with these `indices`.

        `y` holds a value for every row, or is a function that fetches the values of given rows.
        """
        if scoring is not None:
            check_choice("scoring", scoring, tuple(METRICS))
        values = _sampled(y, n_rows, indices)
        metric = _checked_metric(values, scoring)
        if metric == "r2":
            numbers = values.to_numpy(float)
        else:
            numbers, _ = pd.factorize(values)
        return cls(numbers, metric, np.isin(np.arange(len(indices)), values.index))

    def cross_validated(self, scores: Array, counts: Sequence[int]) -> Array:
        """The score of a ridge model on the leading components, for each of these `counts`.

        The rows must be in random order.
        """
        if self.metric == "accuracy":
            # Each class gets a column of 0 and 1.
            Y = np.arange(self.values.max() + 1) == self.values[:, None]
        else:
            Y = self.values[:, None] - self.values.mean()
        width = scores.shape[1]
        rows = np.hstack([np.ones((len(Y), 1)), _standardised(scores[self.is_known]), Y])
        folds = np.array_split(rows, _N_FOLDS)
        products = [fold[:, : 1 + width].T @ fold for fold in folds]

        found = []
        for n, fold in enumerate(folds):
            training_products = np.sum(products[:n] + products[n + 1 :], axis=0)
            new, truth = np.hsplit(fold[:, 1:], [width])
            predictions = _ridge(training_products, new, counts)
            found.append([self._score(truth, each) for each in predictions])
        return np.mean(found, axis=0)

    def _score(self, truth: Array, predicted: Array) -> float:
        if self.metric == "accuracy":
            return float(np.mean(predicted.argmax(axis=1) == truth.argmax(axis=1)))
        variance = truth.var() or self.values.var()
        return float(1 - np.mean((predicted - truth) ** 2) / variance)


def _standardised(scores: Array) -> Array:
    """By all the rows. A fold's own scale would blow up a component that lies on its test rows."""
    rounding = _ROUNDING_SHARE * (scores**2).mean(axis=0, dtype=float) + TINY
    return scores / np.sqrt(np.maximum(scores.var(axis=0, dtype=float), rounding))


def _ridge(products: Array, new: Array, counts: Sequence[int]) -> Iterator[Array]:
    """For each count, predict Y for the `new` rows from so many columns of Z.

    `products` is [1 Z]ᵀ [1 Z Y] of the training rows.
    """
    n_rows = products[0, 0]
    sums = products[0, 1:]
    width = new.shape[1]
    centred_products = products[1:, 1:] - np.outer(sums[:width], sums / n_rows)
    scatter, cross = np.hsplit(centred_products, [width])
    mean, intercept = np.split(sums / n_rows, [width])

    # A Cholesky factor holds that of every leading block, so one serves all the counts.
    factor = cholesky(scatter + _PENALTY_PER_ROW * n_rows * np.eye(width), lower=True)
    weights = solve_triangular(factor, cross, lower=True)
    whitened = solve_triangular(factor, (new - mean).T, lower=True)
    for count in counts:
        yield intercept + whitened[:count].T @ weights[:count]


def _sampled(y: Any, n_rows: int, indices: Array) -> pd.Series:
    if callable(y):
        return y(indices)
    check_unmasked(y, "y")
    if hasattr(y, "compute"):
        y = y.compute()
    if np.shape(y) == (n_rows, 1) and hasattr(y, "squeeze"):
        y = y.squeeze(axis=1)
    if np.shape(y) != (n_rows,):
        raise InputError(f"y must hold one label or number for each of the {n_rows:,} rows of X.")
    return pd.Series(y).iloc[indices].reset_index(drop=True).infer_objects()


def _checked_metric(values: pd.Series, scoring: str | None) -> str:
    """The metric that was asked for or that suits the values, if they can be predicted at all."""
    is_numeric = values.dtype.kind in "iuf"
    if values.isna().any() or (is_numeric and np.isinf(values).any()):
        raise InputError("The target has missing or infinite values. Leave those rows out.")
    counts = values.value_counts()
    # A categorical type also counts the levels that no row has.
    counts = counts[counts > 0]
    if len(counts) < 2 or len(values) < _N_FOLDS:
        raise InputError(
            "The target cannot be predicted: it needs at least two different values, and "
            f"{_N_FOLDS} rows."
        )

    metric = scoring
    if metric is None:
        metric = "r2" if is_numeric and _is_quantity(counts) else "accuracy"
    if metric == "r2" and not is_numeric:
        raise InputError("R² needs a target of numbers. Leave the scoring unset for labels.")
    if metric == "accuracy" and len(counts) > min(_MOST_CLASSES, len(values) / 2):
        raise InputError(
            f"The target has {len(counts):,} classes in {len(values):,} rows, too many to "
            "learn. If it is a quantity, give it as plain numbers, to be scored by R²."
        )
    return metric


def _is_quantity(counts: pd.Series) -> bool:
    """Whole numbers are classes, unless they are many, or have the rare extremes of a count."""
    has_fractions = (counts.index.to_numpy(float) % 1).any()
    has_rare = len(counts) > _FEW_CLASSES and counts.min() < _N_FOLDS
    return bool(has_fractions or len(counts) > _MANY_CLASSES or has_rare)
