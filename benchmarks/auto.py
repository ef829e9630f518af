"""`solver="auto"` against the best fixed setting, which only hindsight can name."""

import time
from functools import cache
from itertools import chain

import numpy as np

from scalable_kpca.solvers import Nystrom

from .cases import Case, cases
from .datasets import FLIGHTS_EIGENVALUES, flights
from .publish import publish, table

TOLS = (1e-2, 1e-3, 1e-4)
SIZES = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096)


def _timed(case, solver, seeds, **options):
    """The median seconds of `fit_transform`, and each seed's fit."""
    times, fits = [], [case.estimator(solver, seed, **options) for seed in seeds]
    for fit in fits:
        started = time.perf_counter()
        fit.fit_transform(case.X)
        times.append(time.perf_counter() - started)
    return np.median(times), fits


def _best_fixed(case, seeds):
    """A function from tol to the fastest setting that meets it for every seed."""
    nystrom = cache(lambda size: _timed(case, Nystrom(size), seeds))

    def best(tol):
        exact = None
        for size in SIZES:
            seconds, fits = nystrom(size)
            met = max(map(case.error, fits)) <= tol
            # Block Lanczos is timed only once Nyström is slow enough for it to have a chance.
            if exact is None and (size == SIZES[-1] or seconds > 2e-10 * len(case.X) ** 2):
                exact = _timed(case, "block_lanczos", seeds[:1], tol=tol)[0]
            if met and (exact is None or seconds < exact):
                return seconds, f"nystrom {size}"
            if exact is not None and 2 * seconds > exact:
                break
        return exact, "block_lanczos"

    return best


def run(folder, options):
    seeds, rows, within, ratios = range(1 if options.quick else 3), [], [], []
    whole = [] if options.quick else [Case("flights", 1, flights(), FLIGHTS_EIGENVALUES)]
    for case in chain(whole, cases(options)):
        best, cells = _best_fixed(case, seeds), []
        for tol in TOLS:
            (seconds, fits), (least, setting) = _timed(case, "auto", seeds, tol=tol), best(tol)
            within += [bool(case.error(fit) <= tol) for fit in fits]
            ratios.append(seconds / least)
            cells.append(f"{seconds:.2g} s, {ratios[-1]:.1f}x")
            chosen = [(fit.report_.solver, fit.report_.rank) for fit in fits]
            print(case.name, case.factor, tol, cells[-1], setting, chosen, within[-len(fits) :])
        rows.append([f"{case.name}, {len(case.X):,} rows", f"{case.factor:g}/d", *cells])
    text = (
        f"{table(['data', 'gamma', *(f'tol={tol:g}' for tol in TOLS)], rows)}\n\n"
        f"The true error was within `tol` in {sum(within)} of {len(within)} fits. The time was "
        f"within 3x in {sum(ratio <= 3 for ratio in ratios)} of {len(ratios)} cells, with a median "
        f"of {np.median(ratios):.1f}x."
    )
    publish("accuracy.md", "auto", text, quick=options.quick)
    if options.quick and not all(within):
        raise SystemExit("Wrong answer: auto missed its tol.")
