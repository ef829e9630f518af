"""The options of a fit, checked."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .errors import InputError
from .solvers.base import Solver, check_count


def _check_non_negative(name: str, value: object, alternatives: str = "None") -> None:
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise InputError(
            f"{name} must be a number of at least 0, or {alternatives}; got {value!r}."
        )


@dataclass(frozen=True)
class Settings:
    """Those parameters of `KernelPCA` that decide the result."""

    n_components: Any
    kernel: Any
    gamma: Any
    degree: float
    coef0: float
    kernel_params: dict[str, Any] | None
    solver: Solver
    tol: float | None
    max_iter: int | None
    standardize: bool
    remove_zero_eig: bool
    fit_inverse_transform: bool
    alpha: float | None
    random_state: Any

    def __post_init__(self) -> None:
        count = self.n_components
        is_count = isinstance(count, Integral) and not isinstance(count, bool) and int(count) > 0
        if not (count is None or is_count or self.share):
            raise InputError(
                "n_components must be a positive integer, a share of the variance between 0 and "
                f"1, or None; got {count!r}."
            )
        if not (isinstance(self.gamma, str) and self.gamma in ("scale", "median")):
            _check_non_negative("gamma", self.gamma, "None, 'scale' or 'median'")
        _check_non_negative("tol", self.tol)
        _check_non_negative("alpha", self.alpha)
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter)
        for name in ("standardize", "remove_zero_eig", "fit_inverse_transform"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False, got {getattr(self, name)!r}.")
        if self.is_precomputed and (self.fit_inverse_transform or self.standardize):
            name = "standardize" if self.standardize else "fit_inverse_transform"
            raise InputError(f"Cannot {name} with a precomputed kernel: it needs the rows of X.")

    @property
    def share(self) -> float | None:
        """The share of the variance to keep, if that is how `n_components` is given."""
        count = self.n_components
        return float(count) if isinstance(count, Real) and 0 < float(count) < 1 else None

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
