"""The errors of a fit, given a better picture of the Gram matrix. See docs/accuracy.md."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.arrays import TINY, Array, squared_norms

# Eigenvalues that are this close, relatively, are judged as one subspace.
TIE = 0.01
# A margin is meant to cover so many errors of one size. It is widened where there are more.
_ERRORS_PER_MARGIN = 3
# A sum of squared cosines may be off by so much through rounding.
_COSINE_ROUNDING = 1e-14
# float32 leaves this relative standard error even where every row is sampled.
_LEAST_STD = 1e-6
# At least this share of a second-order term is in doubt.
_LEAST_DOUBT = 0.05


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
        # This is the length of the fitted scores over that of the true ones.
        ratio = np.sqrt(np.maximum(1 + excess, 0))
        return np.hypot(2 * np.sin(self.angle / 2) * np.sqrt(ratio), ratio - 1)

    def __str__(self) -> str:
        lines = ["component  eigenvalue error  score error  residual    angle"]
        for n, score_error in enumerate(self.score_error):
            lines.append(
                f"{n:9d}  {self.eigenvalue_error[n]:.1e} ± {self.eigenvalue_error_std[n]:.0e}   "
                f"{score_error:11.1e}  {self.residual[n]:8.1e}  {self.angle[n]:7.1e}"
            )
        return "\n".join(lines)


class Reference(NamedTuple):
    """Ritz pairs of the true K̃ in a small space, as sampled rows give them.

    Attributes
    ----------
    values : ndarray
        The Ritz values, in descending order.
    residuals : ndarray
        The norm of each pair's residual, which lies outside the space.
    beyond : float
        The eigenvalue that is typical of where the residuals lie.
    variances : ndarray
        The sampling variance of each entry of K̃, in the basis of these pairs.
    residual_stds : ndarray
        The relative standard errors of `residuals`.
    """

    values: Array
    residuals: Array
    beyond: float
    variances: Array
    residual_stds: Array

    @classmethod
    def exact(cls, values: Array) -> "Reference":
        size = len(values)
        return cls(
            values,
            residuals=np.zeros_like(values),
            beyond=0,
            variances=np.zeros((size, size)),
            residual_stds=np.zeros_like(values),
        )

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
    steps = np.diff(values, prepend=values[:1])
    starts_a_group = steps < -TIE * np.abs(values)
    return np.cumsum(starts_a_group)


def _margin_for_the_worst(margin: float, stds: Array) -> float:
    """√(margin² + 2 ln n), since the largest of n like errors lies farther out than one does."""
    if not margin:
        return 0
    n_alike = ((stds / max(stds.max(initial=0), TINY)) ** 4).sum()
    return float(np.sqrt(margin**2 + 2 * np.log(max(1, n_alike / _ERRORS_PER_MARGIN))))


class _TruePairs(NamedTuple):
    """The true eigenpairs, each estimated from one Ritz pair.

    Attributes
    ----------
    values : ndarray
        The eigenvalues, in descending order.
    groups : ndarray of int
        Their `tie_groups`.
    order : ndarray of int
        The number of the Ritz pair that each comes from.
    ritz_angles : ndarray
        The angle from each Ritz vector to its true one, in the order of the Ritz pairs.
    """

    values: Array
    groups: Array
    order: Array
    ritz_angles: Array


def second_order_pairs(reference: Reference, margin: float = 0) -> tuple[Array, Array]:
    """For each Ritz pair, the likely true eigenvalue, and the angle to its vector.

    They are those of the 2 x 2 matrix [[ritz, ‖r‖], [‖r‖, beyond]].
    """
    ritz = reference.values
    half_gap = (ritz - np.minimum(reference.beyond, ritz / 2)) / 2
    likely_residuals = reference.residuals * (1 + margin * reference.residual_stds)
    values = ritz - half_gap + np.hypot(half_gap, likely_residuals)
    return values, np.arctan2(likely_residuals, half_gap) / 2


def second_order_doubts(reference: Reference) -> Array:
    """How far each of those eigenvalues may be off, since `beyond` is only a guess.

    The residuals may lie at any eigenvalue from 0 to twice that, and this is the spread.
    """
    ritz = reference.values
    values, _ = second_order_pairs(reference)
    least_gap = np.maximum(ritz - 2 * reference.beyond, reference.beyond / 2) + TINY
    shares = reference.beyond / least_gap / np.sqrt(3)
    return abs(values - ritz) * np.clip(shares, _LEAST_DOUBT, 1)


def _true_pairs(reference: Reference, margin: float) -> _TruePairs:
    values, angles = second_order_pairs(reference, margin)
    order = np.argsort(-values, kind="stable")
    return _TruePairs(values[order], tie_groups(values[order]), order, angles)


def _angle_stds(reference: Reference, true: _TruePairs) -> Array:
    """Noise between two pairs of different groups rotates them by its size over their gap."""
    is_tied = true.groups[:, None] == true.groups
    gaps = np.where(is_tied, np.inf, true.values[:, None] - true.values)
    # The second-order terms couple two pairs as well, by about as much as each is in doubt.
    doubts = second_order_doubts(reference)
    variances = (reference.variances + np.outer(doubts, doubts))[np.ix_(true.order, true.order)]
    return np.sqrt((variances / gaps**2).sum(axis=1))


def _sines(true: _TruePairs, coordinates: Array) -> tuple[Array, float]:
    """The sine from each fitted vector to its true eigenspace, and that between the subspaces.

    They are summed from what lies outside, since 1 - cos² turns a rounding of 1e-8 into 1e-4.
    """
    vectors = coordinates.T
    unspanned = 1 - (vectors**2).sum(axis=1)
    unspanned = np.sqrt(np.where(unspanned > _COSINE_ROUNDING, unspanned, 0))
    outside = np.hstack([vectors * np.sin(true.ritz_angles), np.diag(unspanned)])

    cosines = (vectors * np.cos(true.ritz_angles))[:, true.order]
    is_same_group = true.groups[: len(vectors), None] == true.groups
    in_other_groups = np.where(is_same_group, 0, cosines)
    sines = np.sqrt(squared_norms(outside) + squared_norms(in_other_groups))

    in_unfitted_groups = cosines[:, ~is_same_group.any(axis=0)]
    outside = np.hstack([outside, in_unfitted_groups])
    largest = np.linalg.eigvalsh(outside @ outside.T).max(initial=0) ** 0.5
    return sines, float(min(1, largest))


def _residuals(reference: Reference, values: Array, coordinates: Array) -> tuple[Array, Array]:
    """The relative residual of each fitted pair, and how far it may be off.

    It may be off because the residuals of the Ritz pairs that a vector mixes may add or cancel.
    """
    squares = (reference.values - values[:, None]) ** 2 + reference.residuals**2
    residuals = np.sqrt((coordinates.T**2 * squares).sum(axis=1)) / values
    parts = abs(coordinates.T) * reference.residuals
    doubts = (parts.sum(axis=1) - parts.max(axis=1, initial=0)) / values
    return residuals, doubts


def _variance_lost_to_noise(reference: Reference, fitted_shares: Array) -> float:
    """Noise in K̃ rotates a fitted vector by its size over a gap, and loses that times its size.

    `fitted_shares` says how much of each Ritz vector lies in the fitted subspace.
    """
    ritz = reference.values
    gaps = abs(ritz[:, None] - ritz) + np.sqrt(reference.variances) + TINY
    return fitted_shares @ (reference.variances / gaps) @ (1 - fitted_shares)


def judge(
    reference: Reference, eigenvalues: Array, coordinates: Array, floor: float, margin: float = 0
) -> ErrorEstimate:
    """The errors of `eigenvalues`, whose nonzero unit vectors have these columns of `coordinates`.

    A fit that was made from this reference shares its sampling error, which then cannot be seen:
    `margin` standard errors are added for it.
    """
    count = len(eigenvalues)
    n_nonzero = coordinates.shape[1]
    weights = coordinates.T**2
    pairs = _true_pairs(reference, margin)

    def padded(values: Array) -> Array:
        """One value for each fitted component, with zeros where there are too few."""
        return np.pad(values[:count], (0, max(0, count - len(values))))

    # What rounding hides is not evidence against the fit.
    true = padded(np.where(pairs.values > floor, pairs.values, 0))
    true = np.where((true == 0) & (eigenvalues <= 2 * floor), eigenvalues, true)
    is_missed = (eigenvalues == 0) & (true > 0)

    size = np.maximum(np.where(true > 0, true, eigenvalues), TINY)
    std = padded(np.sqrt(reference.variances.diagonal())[pairs.order])
    noise = np.where(true > 0, std, 0) / size
    # A fit that has the second-order term in its eigenvalues is no surer than that term is.
    doubts = padded(second_order_doubts(reference)[pairs.order])
    bias = np.maximum(np.abs(true - eigenvalues), np.where(true > 0, doubts, 0))
    errors = bias / size + _margin_for_the_worst(margin, noise) * noise

    sines, subspace_sine = _sines(pairs, coordinates)
    angle_stds = _angle_stds(reference, pairs)[:n_nonzero]
    angles = np.arcsin(np.minimum(1, np.hypot(sines, margin * angle_stds)))
    residuals, residual_doubts = _residuals(reference, eigenvalues[:n_nonzero], coordinates)
    relative_std = np.maximum(weights @ reference.residual_stds, _LEAST_STD)

    # The fitted vectors U miss Σ λ - tr(UᵀK̃U) of the variance.
    lost = true.sum() - (weights @ reference.values).sum()
    if margin:
        lost += _variance_lost_to_noise(reference, weights.sum(axis=0))

    return ErrorEstimate(
        eigenvalue_error=errors,
        residual=padded(residuals),
        angle=np.where(is_missed, np.pi / 2, padded(angles)),
        eigenvalue_error_std=noise,
        residual_std=padded(np.hypot(relative_std * residuals, residual_doubts)),
        angle_std=padded(np.hypot(relative_std * angles, angle_stds)),
        eigenvalues=true,
        groups=np.maximum.accumulate(padded(pairs.groups)),
        subspace_error=1.0 if is_missed.any() else subspace_sine,
        variance_error=float(np.clip(lost / max(true.sum(), TINY), 0, 1)),
        is_too_high=(eigenvalues > true) & (true > 0),
    )


def entry_variances(variance_factors: Array, vectors: Array, residuals: Array) -> Array:
    """The sampling variance of each entry of the weighted VᵀR + RᵀV."""
    factors = variance_factors[:, None]
    one_way = (factors * vectors**2).T @ residuals**2
    both = vectors * residuals
    return np.maximum(one_way + one_way.T + 2 * (factors * both).T @ both, 0)
