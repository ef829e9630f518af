"""The negative part of an indefinite kernel's spectrum, which its trace hides from the variance.

Per row it goes on growing with the number of rows, so no sample of bounded size measures it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from ...data.arrays import TINY, Array
from ...operators.centring import centre_in_place
from ...operators.gram import CentredGram
from ...parallel import costs
from ...parallel.passes import Passes
from ...solvers.problem import Problem

# A total variance is good enough if it is known to this share.
ALLOWED_ERROR = 0.01
# The whole spectrum is found for up to so many rows. That takes a second or two.
WHOLE_SPECTRUM_ROWS = 3000
# A kernel in Python is evaluated among no more rows than this.
_SLOW_KERNEL_ROWS = 100
# Beyond those limits, the negative part is extrapolated from a sample of up to so many rows.
_SAMPLED_ROWS = 1500
_LEAST_ROWS = 10
# Finding a spectrum takes so many bytes for each entry of the matrix.
_BYTES_PER_ENTRY = 32
# A negative eigenvalue counts if it is so many times the rounding floor.
_ABOVE_ROUNDING = 10

# Quadrature takes so many random probes, and as many vectors for the dominant subspace.
_N_PROBES = 24
_N_POWER_STEPS = 3
_N_LANCZOS_STEPS = 40


class Negative(NamedTuple):
    """Minus the sum of the negative eigenvalues, and how far that may be off."""

    total: float
    error: float


def _per_row(gram: Array, weights: Array) -> float:
    """The negative part for each unit of weight, among rows with this kernel matrix."""
    centred = gram.copy()
    centre_in_place(centred, weights / weights.mean())
    values = np.linalg.eigvalsh(centred)
    return float(-values[values < 0].sum() / len(gram))


def _is_definite(problem: Problem, count: int) -> bool:
    """Whether so many sampled rows have no negative eigenvalue beyond rounding."""
    X = problem.sample(count)
    gram = problem.kernel.in_float64().matrix(X, X)
    mean_size = abs(gram).mean()
    centre_in_place(gram)
    floor = problem.kernel.rounding_floor(len(gram), float(np.linalg.norm(gram)), mean_size)
    gram[np.diag_indices_from(gram)] += _ABOVE_ROUNDING * floor + TINY
    # The Cholesky factorisation succeeds only on a positive definite matrix.
    _, status = lapack.dpotrf(gram.T, overwrite_a=True, clean=False)
    return status == 0


def _of_all_rows(problem: Problem) -> Negative:
    everyone = problem.matrix.census(problem.rows.gather(problem.matrix.runner))
    gram = problem.kernel.in_float64().matrix(everyone.rows, everyone.rows)
    return Negative(problem.n_samples * _per_row(gram, everyone.multiplicities), 0)


def extrapolated(gram: Array, weights: Array, n_rows: float, n_known: float = 0) -> Negative:
    """The negative part of so many rows, from the kernel matrix of a weighted sample of them.

    Each doubling of the rows adds between nothing and what the last one added, for each row.
    The result leaves out the negative part that `n_known` of the rows had among themselves.
    """
    whole = _per_row(gram, weights)
    if len(gram) >= n_rows and not n_known:
        return Negative(n_rows * whole, 0)

    half = _per_row(gram[::2, ::2], weights[::2])
    per_doubling = max(whole - half, 0) / 2
    # So many rows of equal weight would tell as much as the sample does.
    n_effective = weights.sum() ** 2 / (weights @ weights)
    growth = per_doubling * np.log2(n_rows / n_effective)
    # Half of the rows have more than all of them only by chance.
    noise = max(whole / n_effective**0.5, half - whole)

    of_known = n_known * per_doubling * np.log2(n_rows / max(n_known, 1))
    n_new = n_rows - n_known
    # The fewer the new rows are, the less they need be like the others.
    error = (n_new * n_rows) ** 0.5 * (growth + noise) + of_known
    return Negative(n_new * (whole + growth) + of_known, error)


def _of_a_sample(problem: Problem, most_rows: int) -> Negative:
    sample = problem.matrix.sample
    X = sample.first(sample.capped(min(most_rows, _SAMPLED_ROWS), least=_LEAST_ROWS))
    gram = problem.kernel.in_float64().matrix(X, X)
    return extrapolated(gram, np.ones(X.shape[0]), problem.n_samples)


def _tridiagonals(gram: CentredGram, vectors: Array) -> tuple[Array, Array]:
    """Lanczos from each of these unit columns. Each gives a row of both diagonals."""
    earlier: Array | float = 0
    side = np.zeros(vectors.shape[1])
    diagonals = []
    sides = []
    for _ in range(_N_LANCZOS_STEPS):
        following = gram @ vectors - side * earlier
        diagonal = (following * vectors).sum(axis=0)
        following -= diagonal * vectors
        side = np.linalg.norm(following, axis=0)
        diagonals.append(diagonal)
        sides.append(side)
        earlier = vectors
        vectors = following / np.where(side > 0, side, 1)
    return np.transpose(diagonals), np.transpose(sides)


def _quadratures(gram: CentredGram, vectors: Array) -> Array:
    """vᵀ max(-K̃, 0) v for each column v, by Lanczos quadrature."""
    lengths = np.linalg.norm(vectors, axis=0)
    diagonals, sides = _tridiagonals(gram, vectors / lengths)

    # The kink at 0 makes a rule's value swing from step to step, so the later rules are averaged.
    sizes = range(_N_LANCZOS_STEPS // 2, _N_LANCZOS_STEPS + 1)
    totals = np.zeros(len(lengths))
    for column in range(len(lengths)):
        for size in sizes:
            nodes, axes = eigh_tridiagonal(diagonals[column, :size], sides[column, : size - 1])
            totals[column] += axes[0] ** 2 @ np.maximum(-nodes, 0)
    return lengths**2 * totals / len(sizes)


def _by_quadrature(problem: Problem) -> Negative:
    """The trace of max(-K̃, 0): within a dominant subspace, and by random probes outside it."""
    matrix = problem.matrix
    rng = problem.rng("negative part")
    runner = matrix.runner.counting_in(Passes()).compiling(None)
    kept_bytes = 0.0
    if problem.value_cost > costs.WORTH_STORING_VALUE_NS and runner.device is None:
        kept_bytes = problem.spare_memory(_quadrature_bytes(problem)) / 2
    gram = CentredGram(replace(matrix, runner=runner), _N_LANCZOS_STEPS, 2 * _N_PROBES, kept_bytes)

    basis, probes = rng.choice([-1.0, 1.0], (2, problem.n_samples, _N_PROBES))
    for _ in range(_N_POWER_STEPS):
        basis = np.linalg.qr(gram @ basis).Q
    probes -= basis @ (basis.T @ probes)
    inside, outside = np.split(_quadratures(gram, np.hstack([basis, probes])), 2)
    return Negative(inside.sum() + outside.mean(), outside.std() / _N_PROBES**0.5)


def _quadrature_bytes(problem: Problem) -> float:
    return costs.vector_bytes(problem.n_samples, 16 * _N_PROBES)


def _most_rows(problem: Problem, is_exact: bool) -> int:
    """The most rows whose whole spectrum there is time and memory for."""
    # An exact fit has already paid for every value of a slow kernel.
    is_slow = problem.value_cost >= costs.PYTHON_VALUE_NS and not is_exact
    by_time = _SLOW_KERNEL_ROWS if is_slow else WHOLE_SPECTRUM_ROWS
    n_entries = max(problem.spare_memory(0) / _BYTES_PER_ENTRY, _LEAST_ROWS**2)
    return min(by_time, int(n_entries**0.5))


def _looks_definite(problem: Problem, most_rows: int) -> bool:
    """Whether a small sample has no negative eigenvalue, nor a large one where that is cheap."""
    n_few = min(costs.PROBE_ROWS, most_rows)
    if not _is_definite(problem, n_few):
        return False
    if problem.n_samples <= n_few or problem.value_cost >= costs.PYTHON_VALUE_NS:
        return True
    # A distance among fewer rows than columns is often Euclidean, and among more rows is not.
    return _is_definite(problem, problem.matrix.sample.capped(most_rows))


def negative_part(problem: Problem, trace: float, is_exact: bool) -> Negative:
    """The negative part of the problem's spectrum, given its centred trace.

    Beside an exact fit, it may cost passes over the whole kernel.
    """
    if problem.kernel.base.positive_definite:
        return Negative(0, 0)
    most_rows = _most_rows(problem, is_exact)
    if _looks_definite(problem, most_rows):
        return Negative(0, 0)
    if problem.n_samples <= most_rows:
        return _of_all_rows(problem)

    found = _of_a_sample(problem, most_rows)
    is_uncertain = found.error > ALLOWED_ERROR / 2 * (trace + found.total)
    if is_uncertain and is_exact and problem.spare_memory(_quadrature_bytes(problem)) >= 0:
        passes = problem.passes.uncounted()
        total, error = passes.run("negative part", (), lambda: _by_quadrature(problem))
        return Negative(total, error)
    return found
