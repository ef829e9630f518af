"""Which rows to keep from a fit, so that they are as new to it as later rows will be."""

import numpy as np

from ..data.arrays import Array
from ..data.rows import Rows
from ..data.sample import Sample
from ..parallel import costs
from ..parallel.runner import Runner

_N_TRIPLES = 3000
_BY_CHANCE = 1 / 3
_LEAST_EXCESS = 0.04  # over chance; a table sorted into classes of ten rows has less
_BLOCKS_IN_A_FOLD = 2
_MOST_FOLDS = 4
_ENOUGH_SERIAL_ROWS = 20_000  # they vary slowly, so a limit needs far more of them than of others


def is_serial(rows: Rows, runner: Runner) -> bool:
    """Whether, of three consecutive rows, the outer two are the farthest apart too often.

    So they are in a time series, but not in a table that is only sorted by class.
    """
    count = min(rows.n_rows - 2, _N_TRIPLES, max(100, int(costs.BATCH_VALUES / rows.row_values)))
    if count < 1:
        return False
    starts = np.linspace(0, rows.n_rows - 3, count).astype(int)
    taken = rows.take(np.concatenate([starts, starts + 1, starts + 2]), runner).astype(float)
    if not rows.is_sparse:
        taken /= np.where((spread := taken.std(axis=0)) > 0, spread, 1)
    a, b, c = (taken[n * count : (n + 1) * count] for n in range(3))
    outer, *inner = (np.ravel(abs(x - y).sum(axis=1)) for x, y in ((a, c), (a, b), (b, c)))
    if not (is_untied := outer != np.maximum(*inner)).any():
        return False
    excess = np.mean((outer > np.maximum(*inner))[is_untied]) - _BY_CHANCE
    return bool(excess > max(_LEAST_EXCESS, 3 * (2 / 9 / is_untied.sum()) ** 0.5))


def folds(rows: Rows, runner: Runner, count: int, seed: int) -> list[Array]:
    """Sets of about `count` ascending row numbers, each to be held out of one fit.

    Rows that are independent give one random set, which leaves no class of a sorted table out. A
    time series gives blocks, and a short one gives several sets of them in turn.
    """
    sample, size = Sample(rows, runner, seed), rows.n_rows
    if count < _BLOCKS_IN_A_FOLD or not is_serial(rows, runner):
        return [np.sort(sample.indices[:count])]
    length, stride = count // _BLOCKS_IN_A_FOLD, size // _BLOCKS_IN_A_FOLD
    blocks = (stride * np.arange(_BLOCKS_IN_A_FOLD)[:, None] + np.arange(length)).ravel()
    blocks += sample.rng("blocks").integers(size)
    n_folds = min(_MOST_FOLDS, stride // length, -(-_ENOUGH_SERIAL_ROWS // count))
    return [np.sort((blocks + n * length) % size) for n in range(n_folds)]
