"""Tiles of the kernels that are a profile of an inner product or of a distance."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data.arrays import FLOAT32, FLOAT64, DType, Matrix, dense, squared_norms, unit_rows
from ...data.scaling import Scaling
from ...kernels.pairings import PAIRINGS, check_histograms
from ...parallel import costs
from ..base import Backend
from .base import Tiles

# ‖x‖² + ‖y‖² - 2x·y is wrong by about eps ‖x‖². Up to these squared norms that stays near
# 1e-5 and 1e-11; beyond them a tile is made in float64, and then from differences.
SAFE_SQUARED_NORM = {FLOAT32: 200.0, FLOAT64: 1e5}
# Distances are cut to this, which a profile may still multiply by a little without overflow.
_LARGEST_DISTANCE = 1e30


class ProfileTiles(Tiles):
    """profile(pairing(x, y)), with gamma folded into the rows."""

    # If so, the pairing is the matrix product of the two sides' operands.
    by_product = True

    def __init__(self, kernel: Any, scaling: Scaling, dtype: DType, backend: Backend) -> None:
        super().__init__(kernel, scaling, dtype, backend)
        self.formula = kernel.formula()

    def points(self, X: Matrix) -> Any:
        """The rows in float64, scaled so that their pairing is the profile's argument."""
        X = self.kernel.view_of(self.backend.scaled(X, self.scaling))
        pairing = self.kernel.pairing
        if pairing == "chi2":
            check_histograms(X)
        if pairing == "cosine":
            X = unit_rows(X)
        X *= self.kernel.coefficient(X.shape[1]) ** (1 / PAIRINGS[pairing].degree)
        return X

    def operand(self, side: Any) -> Any:
        """A prepared side in working precision."""
        return side

    def is_safe(self, left: Any, right: Any, dtype: DType) -> bool:
        """Whether operands of this precision give the pairing well enough."""
        return True

    def pair(self, left: Any, right: Any, out: Any) -> None:
        raise NotImplementedError

    def fill(self, left: Any, right: Any, out: Any) -> None:
        self.pair(left, right, out)
        self.backend.apply_profile(self.kernel, self.formula, out)


class InnerProductTiles(ProfileTiles):
    def left(self, X: Matrix) -> Any:
        return self.backend.array(self.points(X), self.dtype)

    def right(self, Y: Matrix) -> Any:
        points = self.points(Y)
        if points.shape[1] > costs.FUSED_COLUMNS and not sparse.issparse(points):
            return self.backend.array(points, self.dtype).T  # BLAS reads a transpose in place.
        return self.backend.right_factor(points.T, self.dtype)

    def pair(self, left: Any, right: Any, out: Any) -> None:
        self.backend.product(left, right, out)

    def products(
        self,
        X: Matrix,
        Y: Matrix,
        V: Any,
        U: Any,
        symmetric: bool = False,
        kept: Sequence[Any] = (),
    ) -> tuple[Any, Any]:
        """With no profile, K V is X (Yᵀ V). For many sparse rows that is far less work."""
        has_sparse_factor = self.kernel.gives_pca and self.scaling.is_sparse
        if has_sparse_factor and U is None and X.shape[0] > V.shape[1]:
            return self.points(X) @ (self.points(Y).T @ V), None
        return super().products(X, Y, V, U, symmetric, kept)


class _Side(NamedTuple):
    """One side of a tile of distances.

    Attributes
    ----------
    points
        Gives the rows in float64, which may be made only when they are first needed.
    norms, largest_norm
        The squared norms of the rows, and the largest of them.
    factor
        What the fast route reads, in working precision.
    """

    points: Callable[[], Matrix]
    norms: Any
    largest_norm: float
    factor: Matrix


class DifferenceTiles(ProfileTiles):
    """Distances summed column by column."""

    by_product = False

    def operand(self, side: _Side) -> Matrix:
        return side.factor

    def factor(self, points: Matrix, norms: Any, right: bool) -> Matrix:
        return self.backend.array(points.T if right else points, self.dtype)

    def _side(self, X: Matrix, right: bool) -> _Side:
        points = self.points(X)
        norms = squared_norms(points)
        # A factor that overflows is past the safe norm, and is not used.
        with np.errstate(over="ignore"):
            factor = self.factor(points, norms, right)
        return _Side(lambda: points, norms, float(norms.max()), factor)

    def left(self, X: Matrix) -> _Side:
        return self._side(X, right=False)

    def right(self, Y: Matrix) -> _Side:
        return self._side(Y, right=True)

    def is_safe(self, left: _Side, right: _Side, dtype: DType) -> bool:
        # Rounding harms only pairs in which both rows are far from the origin.
        smaller, larger = sorted((left.largest_norm, right.largest_norm))
        return smaller <= SAFE_SQUARED_NORM[dtype] and larger <= _LARGEST_DISTANCE

    def pair(self, left: _Side, right: _Side, out: Any) -> None:
        if self.is_safe(left, right, self.dtype):
            self.backend.distances(left.factor, right.factor, self.kernel.pairing, out)
        else:
            self.pair_exactly(left, right, out)

    def pair_exactly(self, left: _Side, right: _Side, out: Any) -> None:
        backend = self.backend
        wide = backend.empty(out.shape, FLOAT64)
        backend.distances(left.points(), backend.array(right.points().T), self.kernel.pairing, wide)
        out[...] = wide.clip(None, _LARGEST_DISTANCE)


class SquaredDistanceTiles(DifferenceTiles):
    """With [x, ‖x‖², 1] and [-2y, 1, ‖y‖²], one matrix product gives ‖x - y‖²."""

    by_product = True

    def factor(self, points: Matrix, norms: Any, right: bool) -> Matrix:
        if sparse.issparse(points) and right:
            return self.backend.right_factor(-2 * points.T, self.dtype)
        if sparse.issparse(points):
            return self.backend.array(points, self.dtype)

        n_rows, n_columns = points.shape
        if right:
            # BLAS reads a transpose in place, and the compiled loops, for shorter rows, do not.
            if n_columns > costs.FUSED_COLUMNS:
                factor = self.backend.empty((n_rows, n_columns + 2), self.dtype).T
            else:
                factor = self.backend.empty((n_columns + 2, n_rows), self.dtype)
            factor[:-2] = -2 * points.T
            factor[-2] = 1
            factor[-1] = norms
        else:
            factor = self.backend.empty((n_rows, n_columns + 2), self.dtype)
            factor[:, :-2] = points
            factor[:, -2] = norms
            factor[:, -1] = 1
        return factor

    def _side(self, X: Matrix, right: bool) -> _Side:
        lifted = None
        if self.kernel.sees_whole_rows:
            root = self.kernel.coefficient(X.shape[1]) ** 0.5
            lifted = self.backend.lifted(X, self.scaling, root, self.dtype)
        if lifted is None:
            return super()._side(X, right)

        factor, norms = lifted
        if right:
            with np.errstate(over="ignore"):
                factor[:, :-2] *= -2
            factor[:, -1] = factor[:, -2]
            factor[:, -2] = 1
            # BLAS reads a transpose in place, and the compiled loops, for shorter rows, do not.
            factor = factor.T if X.shape[1] > costs.FUSED_COLUMNS else factor.T.copy()
        return _Side(cache(lambda: self.points(X)), norms, float(norms.max()), factor)

    def pair(self, left: _Side, right: _Side, out: Any) -> None:
        if self.is_safe(left, right, self.dtype):
            self._pair_by_product(left, right, out)
        elif self.is_safe(left, right, FLOAT64):
            inner = left.points() @ right.points().T
            if sparse.issparse(inner):
                inner = dense(inner)
            out[...] = left.norms[:, None] + right.norms - 2 * inner
        else:
            self.pair_exactly(left, right, out)

    def _pair_by_product(self, left: _Side, right: _Side, out: Any) -> None:
        self.backend.product(left.factor, right.factor, out)
        # A sparse factor has no columns for the norms.
        if sparse.issparse(left.factor):
            out += left.norms[:, None]
            out += right.norms
