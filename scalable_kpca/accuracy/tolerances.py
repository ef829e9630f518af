"""The accuracy that is asked of a fit, and how far some errors are from it."""

from dataclasses import dataclass
from typing import NamedTuple


class Errors(NamedTuple):
    """The largest relative errors of a fit, and the share of the variance that it misses."""

    eigenvalues: float
    scores: float
    variance: float


@dataclass(frozen=True)
class Tolerances:
    """The parameters of the same names. None sets no demand, and 0 asks for working precision."""

    tol: float | None = None
    score_tol: float | None = None
    variance_tol: float | None = None

    @property
    def given(self) -> dict[str, float]:
        """Those that are not None, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def has_limit(self) -> bool:
        """Whether any of them is a number above 0."""
        return any(self.given.values())

    @property
    def wants_all_digits(self) -> bool:
        return min(self.given.values(), default=0) == 0

    @property
    def wants_only_variance(self) -> bool:
        return self.tol is None and self.score_tol is None and bool(self.variance_tol)

    @property
    def eigenvalue_error(self) -> float:
        """About the eigenvalue error at which they all hold. It is 0 for working precision."""
        if self.wants_all_digits:
            return 0
        return 1 / self.excess(Errors(1, 1, 1))

    def excess(self, errors: Errors) -> float:
        """The factor by which the eigenvalue error must fall for them all to hold."""
        factors = [0.0]
        if self.tol:
            factors.append(errors.eigenvalues / self.tol)
        if self.score_tol:
            # An eigenvalue's error goes as the square of its scores' error.
            factors.append((errors.scores / self.score_tol) ** 2)
        if self.variance_tol:
            factors.append(errors.variance / self.variance_tol)
        return float(max(factors))
