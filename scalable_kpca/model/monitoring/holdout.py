"""Which rows to keep from a fit, so that they are as new to it as later rows will be."""

import numpy as np

from ...data.arrays import Array, dense
from ...data.rows import Rows
from ...data.sample import Sample
from ...parallel import costs
from ...parallel.runner import Runner

_N_RUNS, _MOST_ROWS = 8, 20_000  # of consecutive rows, in which a time series is sought
# So many rows are averaged, since a sensor's noise hides a slow process. With each, the least share
# of turning points that must be lacking: the ends of classes take some away too.
_WINDOWS = {1: 0.04, 4: 0.1, 12: 0.15}
_SORTED = 0.9  # a column whose steps go so much one way has only sorted the table
_JUMP = 3  # times the usual step
_BLOCKS_IN_A_FOLD = 2
_MOST_FOLDS = 4
_ENOUGH_SERIAL_ROWS = 20_000  # they vary slowly, so a limit needs far more of them than of others


def _moves_smoothly(X: Array, least_excess: float) -> bool:
    """The turning point test: whether values lie between their neighbours too often.

    Jumps are left out, or a table that is only sorted by class would pass for a time series.
    """
    steps = np.diff(X, axis=0)
    sizes = abs(steps).sum(axis=1)
    is_usual = sizes <= _JUMP * np.median(sizes)
    turns = np.sign(steps[1:] * steps[:-1])[is_usual[1:] & is_usual[:-1]]
    between = (turns > 0).sum(axis=0)
    counted = (turns != 0).sum(axis=0)
    # In all columns together, or in any one.
    between = np.append(between, between.sum())
    counted = np.append(counted, counted.sum())
    excess = between - counted / 3
    deviation = np.sqrt(8 / 45 * counted)
    deviations = np.sqrt(2 * np.log(1000 * len(counted)))
    return bool((excess > np.maximum(least_excess * counted, deviations * deviation)).any())


def is_serial(rows: Rows, runner: Runner) -> bool:
    count = min(_MOST_ROWS, max(200, int(costs.BATCH_VALUES / rows.row_values)))
    starts = np.linspace(0, rows.n_rows, _N_RUNS, endpoint=False).astype(int)
    indices = np.unique(starts[:, None] + np.arange(count // _N_RUNS))
    X = rows.take(indices[indices < rows.n_rows], runner)
    if rows.is_sparse:  # by its fullest columns
        X = dense(X[:, np.argsort(-X.getnnz(axis=0))[: costs.BATCH_VALUES // count]])
    X = X / np.where((spread := X.std(axis=0, dtype=float)) > 0, spread, 1)
    directions = np.sign(np.diff(X, axis=0))
    X = X[:, abs(directions.sum(axis=0)) <= _SORTED * abs(directions).sum(axis=0)]
    return any(
        _moves_smoothly(X[: len(X) // n * n].reshape(-1, n, X.shape[1]).mean(axis=1), least)
        for n, least in _WINDOWS.items()
        if len(X) >= 3 * n and X.size
    )


def folds(rows: Rows, runner: Runner, count: int, seed: int) -> list[Array]:
    """Sets of about `count` ascending row numbers, each to be held out of one fit.

    Rows that are independent give one random set, which leaves no class of a sorted table out. A
    time series gives blocks, and a short one gives several sets of them in turn.
    """
    sample = Sample(rows, runner, seed)
    size = rows.n_rows
    if count < _BLOCKS_IN_A_FOLD or not is_serial(rows, runner):
        return [np.sort(sample.indices[:count])]
    length = count // _BLOCKS_IN_A_FOLD
    stride = size // _BLOCKS_IN_A_FOLD
    blocks = (stride * np.arange(_BLOCKS_IN_A_FOLD)[:, None] + np.arange(length)).ravel()
    blocks += sample.rng("blocks").integers(size)
    n_folds = min(_MOST_FOLDS, stride // length, -(-_ENOUGH_SERIAL_ROWS // count))
    return [np.sort((blocks + n * length) % size) for n in range(n_folds)]
