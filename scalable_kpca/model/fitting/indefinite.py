"""The negative part of an indefinite kernel's spectrum, which its trace hides from the variance.

Per row it goes on growing with the number of rows, so no sample of bounded size measures it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from ...data.arrays import TINY, Array
from ...operators.gram import CentredGram
from ...parallel import costs
from ...parallel.passes import Passes
from ...solvers.problem import Problem

ALLOWED_ERROR = 0.01  # of the total variance
_WHOLE_ROWS = 3000  # whose whole spectrum takes a second or two
_SAMPLED_ROWS = 1500
_ABOVE_ROUNDING = 10  # times the rounding floor, for a negative eigenvalue that counts
_N_PROBES = 24
_N_POWERS = 3
_N_STEPS = 40


class Negative(NamedTuple):
    total: float  # minus the sum of the negative eigenvalues
    error: float


def _centred(gram: Array, weights: Array) -> Array:
    """With the eigenvalues of the weighted rows, for each unit of their weight."""
    shares = weights / weights.sum()
    means = gram @ shares
    halves = means - shares @ means / 2
    centred = gram - halves
    centred -= halves[:, None]
    centred *= shares**0.5
    centred *= shares[:, None] ** 0.5
    return centred


def _per_row(gram: Array, weights: Array) -> float:
    """The negative part for each unit of weight, among rows with this kernel matrix."""
    values = np.linalg.eigvalsh(_centred(gram, weights))
    return float(-values[values < 0].sum())


def _is_definite(problem: Problem, count: int) -> bool:
    """Whether so many sampled rows have no negative eigenvalue beyond rounding."""
    X = problem.sample(count)
    gram = problem.kernel.in_float64().matrix(X, X)
    centred = _centred(gram, np.ones(len(gram)))
    floor = problem.kernel.rounding_floor(1, float(np.linalg.norm(centred)), abs(gram).mean())
    centred[np.diag_indices_from(centred)] += _ABOVE_ROUNDING * floor + TINY
    return lapack.dpotrf(centred.T, overwrite_a=True, clean=False)[1] == 0


def _of_all_rows(problem: Problem) -> Negative:
    everyone = problem.matrix.census(problem.rows.gather(problem.matrix.runner))
    gram = problem.kernel.in_float64().matrix(everyone.rows, everyone.rows)
    return Negative(problem.n_samples * _per_row(gram, everyone.multiplicities), 0)


def extrapolated(gram: Array, weights: Array, n_rows: float, n_known: float = 0) -> Negative:
    """Of so many rows, from the kernel matrix of a sample of them and its weights.

    Each doubling of the rows adds between nothing and what the last one added, for each row.
    The result leaves out the negative part that `n_known` of the rows had among themselves.
    """
    whole = _per_row(gram, weights)
    if len(gram) >= n_rows and not n_known:
        return Negative(n_rows * whole, 0)
    half = _per_row(gram[::2, ::2], weights[::2])
    per_doubling = max(whole - half, 0) / 2
    count = weights.sum() ** 2 / (weights @ weights)  # of equal rows that would tell as much
    growth = per_doubling * np.log2(n_rows / count)
    noise = max(whole / count**0.5, half - whole)  # fewer rows have more only by chance
    of_known = n_known * per_doubling * np.log2(n_rows / max(n_known, 1))
    n_new = n_rows - n_known
    # The fewer the new rows are, the less they need be like the others.
    error = (n_new * n_rows) ** 0.5 * (growth + noise) + of_known
    return Negative(n_new * (whole + growth) + of_known, error)


def _quadratures(gram: CentredGram, vectors: Array) -> Array:
    """vᵀ max(-K̃, 0) v for each column v, by Lanczos quadrature."""
    lengths = np.linalg.norm(vectors, axis=0)
    vectors = vectors / lengths
    earlier = 0
    diagonals = []
    sides = [0 * lengths]
    for _ in range(_N_STEPS):
        following = gram @ vectors - sides[-1] * earlier
        diagonals.append((following * vectors).sum(axis=0))
        following -= diagonals[-1] * vectors
        sides.append(np.linalg.norm(following, axis=0))
        earlier = vectors
        vectors = following / np.where(sides[-1] > 0, sides[-1], 1)
    # The kink at 0 makes a rule's value swing from step to step, so the later rules are averaged.
    found = np.zeros(len(lengths))
    for size in (sizes := range(_N_STEPS // 2, _N_STEPS + 1)):
        rules = map(eigh_tridiagonal, np.transpose(diagonals[:size]), np.transpose(sides[1:size]))
        found += [axes[0] ** 2 @ np.maximum(-nodes, 0) for nodes, axes in rules]
    return lengths**2 * found / len(sizes)


def _by_quadrature(problem: Problem) -> Negative:
    """The trace of max(-K̃, 0): within a dominant subspace, and by random probes outside it."""
    matrix = problem.matrix
    rng = problem.rng("negative part")
    runner = matrix.runner.counting_in(Passes()).compiling(None)
    kept_bytes = 0.0
    if problem.value_cost > costs.WORTH_STORING_VALUE_NS and runner.device is None:
        kept_bytes = problem.spare_memory(_quadrature_bytes(problem)) / 2
    gram = CentredGram(replace(matrix, runner=runner), _N_STEPS, 2 * _N_PROBES, kept_bytes)
    basis, probes = rng.choice([-1.0, 1.0], (2, problem.n_samples, _N_PROBES))
    for _ in range(_N_POWERS):
        basis = np.linalg.qr(gram @ basis).Q
    probes -= basis @ (basis.T @ probes)
    inside, outside = np.split(_quadratures(gram, np.hstack([basis, probes])), 2)
    return Negative(inside.sum() + outside.mean(), outside.std() / _N_PROBES**0.5)


def _quadrature_bytes(problem: Problem) -> float:
    return costs.vector_bytes(problem.n_samples, 16 * _N_PROBES)


def negative_part(problem: Problem, trace: float, is_exact: bool) -> Negative:
    """Given the centred trace. Beside an exact fit it may cost passes over the whole kernel."""
    matrix = problem.matrix
    size = problem.n_samples
    if problem.kernel.base.positive_definite:
        return Negative(0, 0)
    # An exact fit has already paid for every value of a slow kernel.
    is_slow = problem.value_cost >= costs.PYTHON_VALUE_NS and not is_exact
    most = min(int(max(problem.spare_memory(0) / 32, 100) ** 0.5), 100 if is_slow else _WHOLE_ROWS)
    # A distance among fewer rows than columns is often Euclidean, and among more rows is not.
    counts = [min(costs.PROBE_ROWS, most)]
    if size > counts[0] and problem.value_cost < costs.PYTHON_VALUE_NS:
        counts.append(matrix.sample.capped(most))
    if all(_is_definite(problem, count) for count in counts):
        return Negative(0, 0)
    if size <= most:
        return _of_all_rows(problem)
    X = matrix.sample.first(matrix.sample.capped(min(most, _SAMPLED_ROWS), least=10))
    found = extrapolated(problem.kernel.in_float64().matrix(X, X), np.ones(X.shape[0]), size)
    is_rough = found.error > ALLOWED_ERROR / 2 * (trace + found.total)
    if is_rough and is_exact and problem.spare_memory(_quadrature_bytes(problem)) >= 0:
        passes = problem.passes.uncounted()
        return Negative(*passes.run("negative part", (), lambda: _by_quadrature(problem)))
    return found
