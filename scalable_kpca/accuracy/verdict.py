"""The errors of a fit, given a better picture of the Gram matrix. See docs/accuracy.md."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.arrays import TINY, Array, squared_norms

TIE = 0.01  # eigenvalues this close, relatively, are judged as one subspace
_FEW = 3  # errors of one size, for which a margin is meant
_ROUNDING = 1e-14  # of a sum of squared cosines
_LEAST_STD = 1e-6  # relative; what float32 leaves even where every row is sampled


@dataclass(frozen=True)
class ErrorEstimate:
    """Estimates, not bounds, with one value for each component.

    Attributes
    ----------
    eigenvalue_error : ndarray
        |λ - θ| / λ, for the fitted eigenvalue θ and the true one λ.
    score_error : ndarray
        ‖ẑ - z‖ / ‖z‖, for the fitted training scores ẑ and the nearest true ones of its group.
    residual : ndarray
        ‖K̃v - θv‖ / θ, for the fitted unit eigenvector v.
    angle : ndarray
        Radians from v to the true eigenspace of its group.
    eigenvalue_error_std, residual_std, angle_std : ndarray
        Their standard errors from sampling.
    eigenvalues : ndarray
        The estimates of λ.
    groups : ndarray of int
        Components whose eigenvalues are within 1% of each other share a number.
    subspace_error : float
        The sine of the largest angle between the fitted subspace and the true one.
    variance_error : float
        The share of the true components' variance that the fitted subspace misses.
    is_too_high : ndarray of bool
        Whether θ is above a positive λ, so that the scores are too long.
    """

    eigenvalue_error: Array
    residual: Array
    angle: Array
    eigenvalue_error_std: Array
    residual_std: Array
    angle_std: Array
    eigenvalues: Array
    groups: Array
    subspace_error: float
    variance_error: float | None = None
    is_too_high: Array | bool = False

    @property
    def score_error(self) -> Array:
        excess = np.where(self.is_too_high, self.eigenvalue_error, -self.eigenvalue_error)
        length = np.sqrt(np.maximum(1 + excess, 0))  # of the scores, over that of the true ones
        return np.hypot(2 * np.sin(self.angle / 2) * np.sqrt(length), length - 1)

    def __str__(self) -> str:
        columns = (
            self.eigenvalue_error,
            self.eigenvalue_error_std,
            self.score_error,
            self.residual,
            self.angle,
        )
        lines = [
            f"{n:9d}  {error:.1e} ± {std:.0e}   {score:11.1e}  {residual:8.1e}  {angle:7.1e}"
            for n, (error, std, score, residual, angle) in enumerate(zip(*columns, strict=True))
        ]
        return "\n".join(["component  eigenvalue error  score error  residual    angle", *lines])


class Reference(NamedTuple):
    """Ritz pairs of the true K̃ in a small space, as sampled rows give them."""

    values: Array  # descending
    residuals: Array  # the norm of each pair's residual, which lies outside the space
    beyond: float  # the eigenvalue that is typical of where the residuals lie
    variances: Array  # from sampling, of each entry of K̃ in the basis of these pairs
    residual_stds: Array  # relative

    @classmethod
    def exact(cls, values: Array) -> "Reference":
        return cls(values, 0 * values, 0, np.zeros((len(values),) * 2), 0 * values)

    def with_missed(self, missed: Array) -> "Reference":
        """With more eigenvalues, whose vectors lie outside the space."""
        extra = 0, len(missed)
        return self._replace(
            values=np.append(self.values, missed),
            residuals=np.pad(self.residuals, extra),
            variances=np.pad(self.variances, extra),
            residual_stds=np.pad(self.residual_stds, extra),
        )


def tie_groups(values: Array) -> Array:
    """A number for each of these descending eigenvalues, shared by those too close to tell."""
    return np.cumsum(np.diff(values, prepend=values[:1]) < -TIE * np.abs(values))


def _for_the_worst(margin: float, stds: Array) -> float:
    """√(margin² + 2 ln n), since the largest of n like errors lies farther out than one does."""
    n_alike = ((stds / max(stds.max(initial=0), TINY)) ** 4).sum()
    return margin and float(np.sqrt(margin**2 + 2 * np.log(max(1, n_alike / _FEW))))


def judge(
    reference: Reference, eigenvalues: Array, coordinates: Array, floor: float, margin: float = 0
) -> ErrorEstimate:
    """The errors of `eigenvalues`, whose nonzero unit vectors have these columns of `coordinates`.

    A fit that was made from this reference shares its sampling error, which then cannot be seen:
    `margin` standard errors are added for it.
    """
    ritz, residuals, beyond, variances, residual_stds = reference
    count = len(eigenvalues)
    n_nonzero = coordinates.shape[1]
    theta = eigenvalues[:n_nonzero]
    weights = coordinates.T**2

    def padded(values: Array) -> Array:
        return np.pad(values[:count], (0, max(0, count - len(values))))

    # The larger eigenvalue of [[ritz, ‖r‖], [‖r‖, beyond]], and its eigenvector's angle.
    half_gap = (ritz - np.minimum(beyond, ritz / 2)) / 2
    likely_residuals = residuals * (1 + margin * residual_stds)
    true = ritz - half_gap + np.hypot(half_gap, likely_residuals)
    angles = np.arctan2(likely_residuals, half_gap) / 2
    cosines = coordinates.T * np.cos(angles)
    order = np.argsort(-true, kind="stable")
    true, cosines, groups = true[order], cosines[:, order], tie_groups(true[order])
    own = groups[:n_nonzero, None] == groups
    gaps = np.where(groups[:, None] == groups, np.inf, true[:, None] - true)
    angle_stds = np.sqrt((variances[np.ix_(order, order)] / gaps**2).sum(axis=1))[:n_nonzero]
    # Sines are summed from what lies outside, since 1 - cos² turns a rounding of 1e-8 into 1e-4.
    unspanned = 1 - weights.sum(axis=1)
    unspanned = np.sqrt(np.where(unspanned > _ROUNDING, unspanned, 0))
    outside = np.hstack([coordinates.T * np.sin(angles), np.diag(unspanned)])
    sines = np.sqrt(squared_norms(outside) + squared_norms(cosines * ~own))
    angle = np.arcsin(np.minimum(1, np.hypot(sines, margin * angle_stds)))
    outside = np.hstack([outside, cosines[:, ~own.any(axis=0)]])
    subspace = min(1, np.linalg.eigvalsh(outside @ outside.T).max(initial=0) ** 0.5)

    std = padded(np.sqrt(variances.diagonal())[order])
    # What rounding hides is not evidence against the fit.
    true = padded(np.where(true > floor, true, 0))
    true = np.where((true == 0) & (eigenvalues <= 2 * floor), eigenvalues, true)
    size = np.maximum(np.where(true > 0, true, eigenvalues), TINY)
    residual = (
        np.sqrt((weights * ((ritz - theta[:, None]) ** 2 + residuals**2)).sum(axis=1)) / theta
    )
    # The residuals of the pairs that a vector mixes may add or cancel.
    parts = abs(coordinates.T) * residuals
    mixing = (parts.sum(axis=1) - parts.max(axis=1, initial=0)) / theta
    # Σ λ - tr(UᵀK̃U). Noise in K̃ turns a fitted vector by that over a gap, and loses as much again.
    is_fitted = weights.sum(axis=0)
    spread = abs(ritz[:, None] - ritz) + np.sqrt(variances) + TINY
    turned = is_fitted @ (variances / spread) @ (1 - is_fitted) if margin else 0
    lost = true.sum() - (weights @ ritz).sum() + turned
    missed = (eigenvalues == 0) & (true > 0)
    relative_std = np.maximum(weights @ residual_stds, _LEAST_STD)
    noise = std * (true > 0) / size
    return ErrorEstimate(
        eigenvalue_error=np.abs(true - eigenvalues) / size + _for_the_worst(margin, noise) * noise,
        residual=padded(residual),
        angle=np.where(missed, np.pi / 2, padded(angle)),
        eigenvalue_error_std=noise,
        residual_std=padded(np.hypot(relative_std * residual, mixing)),
        angle_std=padded(np.hypot(relative_std * angle, angle_stds)),
        eigenvalues=true,
        groups=np.maximum.accumulate(padded(groups)),
        subspace_error=1.0 if missed.any() else float(subspace),
        variance_error=float(np.clip(lost / max(true.sum(), TINY), 0, 1)),
        is_too_high=(eigenvalues > true) & (true > 0),
    )


def entry_variances(spread: Array, vectors: Array, residuals: Array) -> Array:
    """The sampling variance of each entry of the weighted VᵀR + RᵀV."""
    spread = spread[:, None]
    one_way = (spread * vectors**2).T @ residuals**2
    both = vectors * residuals
    return np.maximum(one_way + one_way.T + 2 * (spread * both).T @ both, 0)


def norm_stds(weights: Array, spread: Array, columns: Array) -> Array:
    """The relative standard error of each column's weighted norm."""
    squares = (columns / np.maximum(abs(columns).max(axis=0), TINY)) ** 2
    return np.sqrt(spread @ squares**2) / np.maximum(2 * weights @ squares, TINY)
