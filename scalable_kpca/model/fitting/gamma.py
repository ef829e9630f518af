"""From the rule that a user gives for gamma to its value."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...data.arrays import Matrix
from ...data.moments import Moments
from ...data.sample import Sample
from ...kernels.pairings import PAIRINGS
from ...operators.matrix import KernelMatrix
from ...operators.scaled_kernel import ScaledKernel
from .settings import check_gamma

_MEDIAN_ROWS = 1000


def settle_gammas(default_rule: Any, matrix: KernelMatrix, columns: Moments) -> float:
    """Give each part of the kernel its gamma, by its rule or the default. Returns the first."""
    leaves = matrix.kernel.base.leaf_kernels()
    # Like scikit-learn, a model reports a gamma even if its kernel has none.
    leaves = [leaf for leaf in leaves if hasattr(leaf, "gamma")] or leaves[:1]
    gammas = []
    for leaf in leaves:
        rule = getattr(leaf, "gamma", None)
        check_gamma(rule)
        if rule is None:
            rule = default_rule
        chosen = _choose_gamma(rule, replace(matrix.kernel, base=leaf), columns, matrix.sample)
        (gamma,) = matrix.runner.passes.pin("gamma", [chosen])
        gammas.append(float(gamma))
        if hasattr(leaf, "gamma"):
            leaf.gamma = float(gamma)
    return gammas[0]


def _choose_gamma(rule: Any, kernel: ScaledKernel, columns: Moments, sample: Sample) -> float:
    deviation = kernel.base.view_of(np.sqrt(columns.variance)[None] / kernel.scaling.units)[0]
    if rule is None:
        return 1 / len(deviation)
    if rule == "scale":  # Each column's variance is about its mean, so no offset matters.
        return float(1 / (deviation @ deviation)) if deviation.any() else 1.0
    return median_gamma(kernel, sample.first(_MEDIAN_ROWS)) if rule == "median" else float(rule)


def median_gamma(kernel: ScaledKernel, X: Matrix) -> float:
    """One over the median distance between different rows, in the measure that gamma multiplies."""
    X = kernel.base.view_of(kernel.scaling(X))
    metric = getattr(kernel.base, "metric", None)
    pairing = PAIRINGS["cityblock" if metric == "cityblock" else "sqeuclidean"]
    distances = pairing.matrix(X, X)[np.triu_indices(X.shape[0], 1)]
    distances = distances[distances > 0]
    return float(1 / np.median(distances)) if len(distances) else 1.0
