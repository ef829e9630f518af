"""The options of a fit, checked."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ...accuracy.tolerances import Tolerances
from ...errors import InputError, check_choice, check_count, check_number
from ...kernels import Kernel
from ...solvers.base import Solver

_SEED_LIMIT = 2**31


def check_gamma(gamma: Any) -> None:
    if isinstance(gamma, str):
        check_choice("gamma, unless it is a number,", gamma, ("scale", "median"))
    elif gamma is not None:
        check_number("gamma", gamma, Real, least=0)


@dataclass(frozen=True)
class Settings:
    """Those parameters of `KernelPCA` that decide the result."""

    n_components: Any
    kernel: Kernel
    gamma: Any
    solver: Solver
    tol: float | None
    score_tol: float | None
    variance_tol: float | None
    max_iter: int | None
    standardize: bool
    whiten: bool
    remove_zero_eig: bool
    fit_inverse_transform: bool
    alpha: float | None
    random_state: Any

    def __post_init__(self) -> None:
        if not (self.n_components is None or self.count or self.variance_fraction):
            raise InputError(
                "n_components must be a positive integer, a fraction of the variance between 0 "
                f"and 1, or None; got {self.n_components!r}."
            )
        if self.kernel.is_learned and self.solver.name != "auto":
            raise InputError(
                f"The diffusion kernel has an exact route of its own, so the {self.solver.name} "
                "solver does not apply. Leave solver at 'auto'. The landmarks are set in the "
                "kernel, as in Diffusion(n_landmarks=500)."
            )
        check_gamma(self.gamma)
        for name in ("tol", "score_tol", "variance_tol", "alpha"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), Real, least=0)
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter)
        for name in ("standardize", "whiten", "remove_zero_eig", "fit_inverse_transform"):
            value = getattr(self, name)
            if not isinstance(value, bool | np.bool_):
                raise InputError(f"{name} must be True or False, got {value!r}.")
            needs_rows = name in ("standardize", "fit_inverse_transform")
            if value and needs_rows and not self.kernel.has_coordinates:
                raise InputError(
                    f"{name}=True needs the rows of X, which a precomputed kernel does not give. "
                    "Leave it off."
                )

    @property
    def tolerances(self) -> dict[str, float]:
        """The tolerances that are given, by name."""
        return Tolerances(self.tol, self.score_tol, self.variance_tol).given

    @property
    def gamma_rules(self) -> list[Any]:
        """For each part of the kernel that has a gamma: a number, "scale", "median" or None."""
        gammas = [leaf.gamma for leaf in self.kernel.leaf_kernels() if hasattr(leaf, "gamma")]
        return [self.gamma if gamma is None else gamma for gamma in gammas]

    @property
    def choices(self) -> dict[str, Any]:
        """The settings that a model does not show, so that an update can tell if they change."""
        return {
            "n_components": self.count or self.variance_fraction,
            "gamma_rules": [rule if isinstance(rule, str) else None for rule in self.gamma_rules],
        }

    @property
    def count(self) -> int | None:
        """The number of components, if that is how `n_components` is given."""
        count = self.n_components
        is_count = isinstance(count, Integral) and not isinstance(count, bool) and int(count) > 0
        return int(count) if is_count else None

    @property
    def variance_fraction(self) -> float | None:
        """The fraction of the variance to keep, if that is how `n_components` is given."""
        count = self.n_components
        is_fraction = isinstance(count, Real) and 0 < float(count) < 1
        return float(count) if is_fraction else None


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(_SEED_LIMIT))
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    return int(check_random_state(random_state).randint(_SEED_LIMIT))
