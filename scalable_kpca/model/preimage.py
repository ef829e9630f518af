"""Pre-images: from a point in feature space back to a row of input."""

from dataclasses import dataclass

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, dense, squared_norms
from ..errors import InputError
from ..operators.projection import AffineMap, Projection
from ..parallel import costs
from ..parallel.spans import spans

_MOST_STEPS = 200
_N_RESTARTS = 64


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
        pieces = spans(X.shape[0], max(6, min(backend.edge, costs.TILE_EDGE) ** 2 // features.rank))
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
        self.fill(Z, values := self.backend.empty((len(Z), self.features.rank), FLOAT64))
        return self.backend.host(values)

    def _height_and_step(self, Z: Array, target: Array) -> tuple[Array, Array]:
        """g, and ∇g / (2 gamma)."""
        values = self._values(Z)
        return np.einsum("ij,ij->i", values, target), self.features.ascent(Z, values, target)

    def _restart(self, target: Array) -> Array:
        """Where to try again when g vanishes: the best of some stored points, or the mean."""
        if (landmarks := self.features.landmarks) is None:
            return np.zeros(1)
        candidates = landmarks[:: -(-len(landmarks) // _N_RESTARTS)]
        return candidates[np.argmax(target @ self._values(candidates).T, axis=1)]

    def run(self, X: Matrix, scores: Array) -> Array:
        projection = self.projection
        target = projection.coefficients(scores) @ projection.weights.T + projection.mean_weights
        Z = np.array(dense(projection.kernel.scaling(X)))
        height, step = self._height_and_step(Z, target)
        if (lost := height < 1e-8).any():
            Z[lost] = self._restart(target[lost])
            height[lost], step[lost] = self._height_and_step(Z[lost], target[lost])
        stride = np.ones(len(Z))
        active = np.flatnonzero(height > 0)
        for _ in range(_MOST_STEPS):
            move = step[active] * (stride[active] / height[active])[:, None]
            moving = self.gamma * squared_norms(projection.kernel.base.view_of(move)) > 1e-12
            active, trial = active[moving], Z[active[moving]] + move[moving]
            if not len(active):
                break
            # Negative coefficients can make the plain iteration overshoot: then halve the step.
            new_height, new_step = self._height_and_step(trial, target[active])
            better = new_height >= height[active]
            stride[active] = np.where(better, np.minimum(1, 2 * stride[active]), stride[active] / 2)
            kept = active[better]
            Z[kept] = trial[better]
            height[kept] = new_height[better]
            step[kept] = new_step[better]
        return projection.kernel.scaling.inverse(Z)
