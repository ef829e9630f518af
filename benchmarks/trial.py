"""One contender in a process of its own, so that its peak memory is its own."""

import multiprocessing
import re
import resource
import sys
import time
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse


@dataclass
class Result:
    times: list
    peak: float
    eigenvalues: list
    scores: np.ndarray  # of the last seed, for up to 400,000 rows
    passes: int | None
    reads: int | None

    @property
    def seconds(self):
        return float(np.median(self.times))

    def error(self, reference):
        """The largest relative eigenvalue error: the median over seeds."""
        count = len(reference)
        return float(
            np.median([abs(each[:count] / reference - 1).max() for each in self.eigenvalues])
        )

    def __str__(self):
        return f"{self.seconds:.3g} s, {self.peak / 1e6:,.0f} MB"


def isolated(function, *args):
    if "--quick" in sys.argv:  # only the answers count then, and a process takes seconds to start
        return function(*args)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def seconds_of(work, repeats, summary=np.median):
    return float(summary(timeit.repeat(work, "gc.enable()", repeat=repeats, number=1)))


def peak_memory(pid="self"):
    """The most resident bytes of a process. Linux only: getrusage would count its parent."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def _fit(estimator, path, seeds, warm_rows, mapped):
    from sklearn.base import clone

    X = sparse.load_npz(path) if path.suffix == ".npz" else np.load(path, "r" if mapped else None)
    with warnings.catch_warnings(action="ignore"):  # about fewer rows than landmarks
        clone(estimator).fit_transform(X[:warm_rows])
    times, eigenvalues = [], []
    for seed in seeds:
        seeded = [name for name in estimator.get_params() if name.endswith("random_state")]
        model = clone(estimator).set_params(**dict.fromkeys(seeded, seed))
        started = time.perf_counter()
        scores = model.fit_transform(X)
        times.append(time.perf_counter() - started)
        scores = scores[: 400_000 * (seed == seeds[-1])].copy()
        last = model[-1] if hasattr(model, "steps") else model
        values = last.eigenvalues_ if hasattr(last, "eigenvalues_") else last.singular_values_**2
        eigenvalues.append(values.astype(float))
        report = getattr(model, "report_", None)
        del model, last
    counts = (report.passes, report.data_passes) if report else (None, None)
    children = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return Result(times, peak_memory() + children, eigenvalues, scores, *counts)


def measure(estimator, path, seeds, warm_rows=500, mapped=False):
    """Time `fit_transform` once for each seed, after an untimed fit on the first rows."""
    return isolated(_fit, estimator, path, list(seeds), warm_rows, mapped)


def fastest(settings, path, seeds, warm_rows=500):
    """Try each named setting once, then repeat the fastest. Returns its name and result."""
    first, *others = seeds
    tried = {}
    for name, each in settings.items():
        try:
            tried[name] = measure(each, path, [first], warm_rows)
        except BrokenProcessPool:  # OpenBLAS can crash on a large X @ X.T
            print(f"The setting {name} crashed.", flush=True)
    name = min(tried, key=lambda name: tried[name].seconds)
    best = tried[name]
    if others:
        rest = measure(settings[name], path, others, warm_rows)
        best.times += rest.times
        best.eigenvalues += rest.eigenvalues
    return name, best
