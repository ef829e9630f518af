"""Which rows to keep from a fit, so that they are as new to it as later rows will be."""

import math

import numpy as np

from ...data.arrays import Array, dense
from ...data.rows import Rows
from ...data.sample import Sample
from ...parallel import costs
from ...parallel.runner import Runner

# A time series is sought in so many runs of consecutive rows, which hold so many rows in all.
_N_RUNS = 8
_LEAST_ROWS = 200
_MOST_ROWS = 20_000
# Windows of so many rows are averaged, since a sensor's noise hides a slow process. Each comes with
# the least share of turning points that must be lacking: the ends of classes take some away too.
_LEAST_EXCESS_BY_WINDOW = {1: 0.04, 4: 0.1, 12: 0.15}
# A column whose steps go so much one way has only sorted the table.
_SORTED_SHARE = 0.9
# A step of more than so many times the usual size is a jump.
_JUMP = 3
# Among independent values, the number of turning points has this variance for each value.
_TURNING_VARIANCE = 8 / 45
# Independent rows pass for a time series no more than once in so many tests.
_TESTS_PER_MISTAKE = 1000

_BLOCKS_IN_A_FOLD = 2
_MOST_FOLDS = 4
# The rows of a time series vary slowly, so a limit needs far more of them than of other rows.
_ENOUGH_SERIAL_ROWS = 20_000


def _moves_smoothly(X: Array, least_excess: float) -> bool:
    """The turning point test: whether values lie between their neighbours too often.

    Jumps are left out, or a table that is only sorted by class would pass for a time series.
    """
    steps = np.diff(X, axis=0)
    sizes = abs(steps).sum(axis=1)
    is_usual = sizes <= _JUMP * np.median(sizes)
    # Two steps in a row have the same sign where a value lies between its neighbours.
    agreements = np.sign(steps[1:] * steps[:-1])[is_usual[1:] & is_usual[:-1]]
    n_between = (agreements > 0).sum(axis=0)
    n_counted = (agreements != 0).sum(axis=0)

    # Each column is tested, and so are all of them together.
    n_between = np.append(n_between, n_between.sum())
    n_counted = np.append(n_counted, n_counted.sum())
    # A third of independent values lie between their neighbours.
    excess = n_between - n_counted / 3
    deviation = np.sqrt(_TURNING_VARIANCE * n_counted)
    n_deviations = np.sqrt(2 * np.log(_TESTS_PER_MISTAKE * len(n_counted)))
    return bool((excess > np.maximum(least_excess * n_counted, n_deviations * deviation)).any())


def _runs_of_rows(rows: Rows, runner: Runner) -> Array:
    """A few runs of consecutive rows. Of sparse rows, only the fullest columns are taken."""
    count = min(_MOST_ROWS, max(_LEAST_ROWS, int(costs.BATCH_VALUES / rows.row_values)))
    starts = np.linspace(0, rows.n_rows, _N_RUNS, endpoint=False).astype(int)
    indices = np.unique(starts[:, None] + np.arange(count // _N_RUNS))
    X = rows.take(indices[indices < rows.n_rows], runner)
    if not rows.is_sparse:
        return X
    fullest = np.argsort(-X.getnnz(axis=0))[: costs.BATCH_VALUES // count]
    return dense(X[:, fullest])


def is_serial(rows: Rows, runner: Runner) -> bool:
    """Whether the rows look like a time series."""
    X = _runs_of_rows(rows, runner)
    spread = X.std(axis=0, dtype=float)
    X = X / np.where(spread > 0, spread, 1)

    directions = np.sign(np.diff(X, axis=0))
    is_unsorted = abs(directions.sum(axis=0)) <= _SORTED_SHARE * abs(directions).sum(axis=0)
    X = X[:, is_unsorted]
    if X.size == 0:
        return False

    for window, least_excess in _LEAST_EXCESS_BY_WINDOW.items():
        n_windows = len(X) // window
        if n_windows < 3:  # A turning point needs a neighbour on either side.
            continue
        means = X[: n_windows * window].reshape(n_windows, window, -1).mean(axis=1)
        if _moves_smoothly(means, least_excess):
            return True
    return False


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
    starts = stride * np.arange(_BLOCKS_IN_A_FOLD)
    blocks = (starts[:, None] + np.arange(length)).ravel()
    blocks += sample.rng("blocks").integers(size)
    n_folds = min(_MOST_FOLDS, stride // length, math.ceil(_ENOUGH_SERIAL_ROWS / count))
    return [np.sort((blocks + n * length) % size) for n in range(n_folds)]


def partition(rows: Rows, runner: Runner) -> list[Array]:
    """All the row numbers, in a few sets that are held out in turn: blocks, for a time series."""
    numbers = np.arange(rows.n_rows)
    n_parts = min(_MOST_FOLDS, rows.n_rows)
    if is_serial(rows, runner):
        return np.array_split(numbers, n_parts)
    return [numbers[first::n_parts] for first in range(n_parts)]
