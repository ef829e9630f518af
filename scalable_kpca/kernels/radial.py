"""Kernels that depend on the distance from x to y."""

from typing import Any

import numpy as np
from scipy import special

from ..data.arrays import Array
from ..errors import InputError
from .pairings import ProfileKernel


class RadialKernel(ProfileKernel):
    """k(x, y) = profile(gamma ‖x - y‖²). Define `profile(t)` to make one.

    A profile written with operators and numpy's ufuncs is compiled into the passes, on the CPU and
    on a GPU. Set `metric = "cityblock"` for the Manhattan distance in place of the squared one.

    Parameters
    ----------
    gamma : float, "scale", "median" or None
        None takes that of `KernelPCA`, whose default is 1 over the number of columns that it sees.
    columns : list of names or positions, or slice, optional
    length_scale : float or list, optional
        One for each of its columns, which is divided by it, after any `standardize`.
    """

    metric = "sqeuclidean"
    ignores_shifts = True
    is_radial = True

    def __init__(
        self, gamma: float | str | None = None, *, columns: Any = None, length_scale: Any = None
    ) -> None:
        super().__init__(columns)
        self.gamma = gamma
        self.length_scale = length_scale
        if length_scale is not None:
            self.was_given_a_view = True


class RBF(RadialKernel):
    """k(x, y) = exp(-gamma ‖x - y‖²)."""

    positive_definite = True
    is_gaussian = True

    def profile(self, t: Any) -> Any:
        return np.exp(-t)

    def frequencies(self, normal: Array, uniform: Array) -> Array:
        return normal * np.sqrt(2 * self.coefficient(normal.shape[1]))


class Matern(RadialKernel):
    """k(x, y) = p(r) exp(-r), where r = 2 √(nu gamma) ‖x - y‖.

    p is 1, 1 + r or 1 + r + r²/3 for `nu` of 0.5, 1.5 or 2.5. The length scale is
    1 / √(2 gamma), so gamma means what it does for `RBF`, the limit as nu grows.
    """

    positive_definite = True

    def __init__(
        self,
        gamma: float | str | None = None,
        nu: float = 1.5,
        *,
        columns: Any = None,
        length_scale: Any = None,
    ) -> None:
        super().__init__(gamma, columns=columns, length_scale=length_scale)
        self.nu = nu

    def check_parameters(self) -> None:
        if self.nu not in (0.5, 1.5, 2.5):
            raise InputError(
                f"nu must be 0.5, 1.5 or 2.5, got {self.nu!r}. For another value, subclass "
                "RadialKernel or pass sklearn.gaussian_process.kernels.Matern as the kernel."
            )

    def profile(self, t: Any) -> Any:
        r = np.sqrt(4 * self.nu * t)
        if self.nu == 0.5:
            return np.exp(-r)
        if self.nu == 1.5:
            return (1 + r) * np.exp(-r)
        return (1 + r * (1 + r * (1 / 3))) * np.exp(-r)

    def frequencies(self, normal: Array, uniform: Array) -> Array:
        # The spectral density is Student's t with 2 nu degrees of freedom.
        mixing = special.gammaincinv(self.nu, uniform) / self.nu
        return normal * np.sqrt(2 * self.coefficient(normal.shape[1]) / mixing)[:, None]


class Laplacian(RadialKernel):
    """k(x, y) = exp(-gamma ‖x - y‖₁)."""

    metric = "cityblock"
    positive_definite = True

    def profile(self, t: Any) -> Any:
        return np.exp(-t)

    def frequencies(self, normal: Array, uniform: Array) -> Array:
        # The spectral density has independent Cauchy coordinates.
        return self.coefficient(normal.shape[1]) * np.tan(np.pi * (special.ndtr(normal) - 0.5))
