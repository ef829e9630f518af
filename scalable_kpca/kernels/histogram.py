"""Kernels for rows of counts, through the distance Σ (x - y)² / (x + y)."""

from typing import Any

import numpy as np

from .pairings import ProfileKernel


class ChiSquared(ProfileKernel):
    metric = "chi2"
    positive_definite = True

    def __init__(self, gamma: float | str | None = None, *, columns: Any = None) -> None:
        super().__init__(columns)
        self.gamma = gamma

    def profile(self, t: Any) -> Any:
        return np.exp(-t)


class AdditiveChiSquared(ProfileKernel):
    metric = "chi2"

    def profile(self, t: Any) -> Any:
        return -t
