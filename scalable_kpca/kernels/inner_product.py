"""Kernels that depend on x·y."""

from numbers import Real
from typing import Any

import numpy as np

from ..errors import check_number
from .base import Kernel
from .pairings import ProfileKernel


class InnerProductKernel(ProfileKernel):
    """k(x, y) = profile(gamma x·y). Define `profile(t)` to make one, as for `RadialKernel`."""

    def __init__(self, gamma: float | str | None = None, *, columns: Any = None) -> None:
        self.gamma = gamma
        Kernel.__init__(self, columns)


class Linear(InnerProductKernel):
    """k(x, y) = x·y, which gives ordinary PCA."""

    positive_definite = True
    ignores_shifts = True

    def __init__(self, columns: Any = None) -> None:
        Kernel.__init__(self, columns)

    @property
    def is_linear(self) -> bool:  # type: ignore[override]
        return self.sees_whole_rows

    def profile(self, t: Any) -> Any:
        return t


class Cosine(InnerProductKernel):
    """k(x, y) = x·y / (‖x‖ ‖y‖), and 0 where either is zero."""

    metric = "cosine"
    positive_definite = True

    def __init__(self, columns: Any = None) -> None:
        Kernel.__init__(self, columns)

    @property
    def is_cosine(self) -> bool:  # type: ignore[override]
        return self.sees_whole_rows

    def profile(self, t: Any) -> Any:
        return t


class Polynomial(InnerProductKernel):
    """k(x, y) = (gamma x·y + coef0) ** degree."""

    def __init__(
        self,
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        *,
        columns: Any = None,
    ):
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        Kernel.__init__(self, columns)

    @property
    def positive_definite(self) -> bool:  # type: ignore[override]
        return self.coef0 >= 0 and float(self.degree).is_integer()

    def check_parameters(self) -> None:
        check_number("coef0", self.coef0, Real)
        check_number("degree", self.degree, Real, least=0)

    def profile(self, t: Any) -> Any:
        return (t + self.coef0) ** self.degree


class Sigmoid(InnerProductKernel):
    """k(x, y) = tanh(gamma x·y + coef0). Its Gram matrices can have negative eigenvalues."""

    def __init__(
        self, gamma: float | str | None = None, coef0: float = 1, *, columns: Any = None
    ) -> None:
        self.gamma = gamma
        self.coef0 = coef0
        Kernel.__init__(self, columns)

    def check_parameters(self) -> None:
        check_number("coef0", self.coef0, Real)

    def profile(self, t: Any) -> Any:
        return np.tanh(t + self.coef0)
