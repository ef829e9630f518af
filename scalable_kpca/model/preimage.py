"""Pre-images: from a point in feature space back to a row of input."""

import math
from dataclasses import dataclass

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, dense, squared_norms
from ..errors import InputError
from ..operators.projection import AffineMap, Projection
from ..parallel import costs
from ..parallel.spans import spans

_MOST_STEPS = 200
# A search has converged once gamma times its squared move is no more than this.
_LEAST_MOVE = 1e-12
# Where g is below this, its gradient shows no way, and the search starts again elsewhere.
_LEAST_HEIGHT = 1e-8
# It then starts from the best of so many landmarks.
_N_RESTARTS = 64
_LEAST_ROWS_AT_ONCE = 6


@dataclass(frozen=True)
class Denoiser:
    """Projects rows on the principal subspace and maps them back."""

    projection: Projection
    inverse: AffineMap | None
    column_means: Array

    def __post_init__(self) -> None:
        if self.inverse is None and not self.projection.features.has_preimages:
            raise InputError(
                "denoise needs a learned map for this kernel. Fit with fit_inverse_transform=True."
            )

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        projection = self.projection
        features = projection.features
        kernel = projection.kernel.base
        scores = projection(X, backend)
        if kernel.is_linear and features.has_preimages:
            axes = features.linear_axes(projection.weights)
            scaling = projection.kernel.scaling
            return self.column_means + projection.coefficients(scores) @ (axes.T * scaling.units)

        # The gradient of a random Fourier kernel is much noisier than its value.
        iterates = kernel.is_gaussian and features.is_projection
        if self.inverse is not None and not iterates:
            return self.inverse(scores, backend)

        search = _FixedPoint(projection, backend)
        tile_values = min(backend.edge, costs.TILE_EDGE) ** 2
        pieces = spans(X.shape[0], max(_LEAST_ROWS_AT_ONCE, tile_values // features.rank))
        return np.concatenate([search.run(X[piece], scores[piece]) for piece in pieces])


class _FixedPoint:
    """Maximises g(z) = <φ(z), target> for the RBF kernel, by z ← z + ∇g / (2 gamma g).

    For a target Σ cᵢ φ(pᵢ) that is Mika's iteration, z ← Σ cᵢ k(z, pᵢ) pᵢ / Σ cᵢ k(z, pᵢ).
    """

    def __init__(self, projection: Projection, backend: Backend) -> None:
        self.projection = projection
        self.backend = backend
        kernel = projection.kernel
        self.gamma = float(kernel.base.gamma)
        self.features = projection.features.of_scaled_rows()
        self.fill = self.features.filler(backend)

    def _values(self, Z: Array) -> Array:
        values = self.backend.empty((len(Z), self.features.rank), FLOAT64)
        self.fill(Z, values)
        return self.backend.host(values)

    def _height_and_step(self, Z: Array, target: Array) -> tuple[Array, Array]:
        """g, and ∇g / (2 gamma)."""
        values = self._values(Z)
        return np.einsum("ij,ij->i", values, target), self.features.ascent(Z, values, target)

    def _restart(self, target: Array) -> Array:
        """Where to try again when g vanishes: the best of some stored points, or the mean."""
        landmarks = self.features.landmarks
        if landmarks is None:
            return np.zeros(1)
        spacing = math.ceil(len(landmarks) / _N_RESTARTS)
        candidates = landmarks[::spacing]
        return candidates[np.argmax(target @ self._values(candidates).T, axis=1)]

    def run(self, X: Matrix, scores: Array) -> Array:
        projection = self.projection
        target = projection.coefficients(scores) @ projection.weights.T + projection.mean_weights
        Z = np.array(dense(projection.kernel.scaling(X)))
        height, step = self._height_and_step(Z, target)
        is_lost = height < _LEAST_HEIGHT
        if is_lost.any():
            Z[is_lost] = self._restart(target[is_lost])
            height[is_lost], step[is_lost] = self._height_and_step(Z[is_lost], target[is_lost])

        stride = np.ones(len(Z))
        active = np.flatnonzero(height > 0)
        for _ in range(_MOST_STEPS):
            move = step[active] * (stride[active] / height[active])[:, None]
            squared_move = self.gamma * squared_norms(projection.kernel.base.view_of(move))
            is_moving = squared_move > _LEAST_MOVE
            active = active[is_moving]
            if not len(active):
                break

            trial = Z[active] + move[is_moving]
            # Negative coefficients can make the plain iteration overshoot: then halve the step.
            new_height, new_step = self._height_and_step(trial, target[active])
            better = new_height >= height[active]
            stride[active] = np.where(better, np.minimum(1, 2 * stride[active]), stride[active] / 2)
            kept = active[better]
            Z[kept] = trial[better]
            height[kept] = new_height[better]
            step[kept] = new_step[better]
        return projection.kernel.scaling.inverse(Z)
