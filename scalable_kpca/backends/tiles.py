"""Tiles of a kernel matrix on any back end, and their products with vectors."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data.arrays import FLOAT32, FLOAT64, TINY, DType, Matrix, dense, squared_norms
from ..data.scaling import Scaling
from ..kernels.pairings import PAIRINGS, check_histograms
from ..parallel import costs
from ..parallel.spans import even_spans, extent, spans
from .base import Backend

# ‖x‖² + ‖y‖² - 2x·y is wrong by about eps ‖x‖². Up to these squared norms that stays near
# 1e-5 and 1e-11; beyond them a tile is made in float64, and then from differences.
SAFE_SQUARED_NORM = {FLOAT32: 200.0, FLOAT64: 1e5}
_LARGEST_DISTANCE = 1e30  # a profile may multiply it by a little without overflow

Place = tuple[slice, slice]


def _distinct(places: Sequence[Place], axis: int) -> list[tuple[int, int]]:
    """The ends of the strips in which these places lie, in order."""
    return list(dict.fromkeys((place[axis].start, place[axis].stop) for place in places))


class Tiles:
    """Makes tiles by calling the kernel. The subclasses do it faster for a known pairing.

    Each side is prepared once, by `left` or `right`, for many calls of `fill`.
    """

    def __init__(self, kernel: Any, scaling: Scaling, dtype: DType, backend: Backend) -> None:
        self.kernel = kernel
        self.scaling = scaling
        self.dtype = dtype
        self.backend = backend

    def left(self, X: Matrix) -> Any:
        self.backend.check_python(self.kernel)
        if self.kernel.takes_raw_rows:
            return self.scaling.raw(X)
        return self.backend.array(self.kernel.view_of(self.scaling(X)))

    def right(self, Y: Matrix) -> Any:
        return self.left(Y)

    def fill(self, left: Any, right: Any, out: Any) -> None:
        out[...] = self.kernel.without_view()(left, right)

    def places(self, n_rows: int, n_columns: int, symmetric: bool) -> list[Place]:
        """Where the tiles of a block lie: if it is symmetric, those of its upper triangle."""
        edge = self.backend.edge
        if symmetric:
            strips = spans(n_rows, edge)
            return [(i, j) for i in strips for j in strips if j.start >= i.start]
        columns = even_spans(n_columns, edge, costs.TILE_MULTIPLE)
        rows = spans(n_rows, self.backend.panel_height(extent(columns[0])))
        return [(i, j) for i in rows for j in columns]

    def at(self, X: Matrix, Y: Matrix, places: Sequence[Place]) -> Iterator[Any]:
        """Yield the tiles of k(X, Y) at these places, all in one reused buffer."""
        size = max((extent(i) * extent(j) for i, j in places), default=0)
        buffer = self.backend.empty(size, self.dtype)
        rights = {start: self.right(Y[start:stop]) for start, stop in _distinct(places, 1)}
        lefts = ((start, self.left(X[start:stop])) for start, stop in _distinct(places, 0))
        # Preparing a side reads its norms. On a device that is done before any tile is queued.
        sides = iter(list(lefts)) if self.backend.runs_ahead else lefts
        current = left = None
        for rows, columns in places:
            if rows.start != current:
                current, left = next(sides)
            tile = buffer[: extent(rows) * extent(columns)].reshape(extent(rows), -1)
            self.fill(left, rights[columns.start], tile)
            yield tile

    def products(
        self,
        X: Matrix,
        Y: Matrix,
        V: Any,
        U: Any,
        symmetric: bool = False,
        kept: Sequence[Any] = (),
    ) -> tuple[Any, Any]:
        """K V and Kᵀ U for K = k(X, Y), summed in float64, where either factor may be None.

        With `symmetric`, X is Y and U is V, and the two results add up to K V.
        `kept` holds the first tiles, if they were stored.
        """
        width = (U if V is None else V).shape[1]
        if not kept and (
            fused := self.backend.fused(self, int(self.kernel.view_width(X.shape[1])), width)
        ):
            return fused.products(X, Y, V, U, symmetric)
        return self.tiled_products(X, Y, V, U, symmetric, kept)

    def tiled_products(
        self,
        X: Matrix,
        Y: Matrix,
        V: Any,
        U: Any,
        symmetric: bool = False,
        kept: Sequence[Any] = (),
    ) -> tuple[Any, Any]:
        backend = self.backend
        places = self.places(X.shape[0], Y.shape[0], symmetric)
        V, U = (None if each is None else backend.array(each, self.dtype) for each in (V, U))
        direct = None if V is None else backend.zeros((X.shape[0], V.shape[1]))
        mirrored = None if U is None else backend.zeros((Y.shape[0], U.shape[1]))
        fresh = self.at(X, Y, places[len(kept) :])
        for n, (rows, columns) in enumerate(places):
            tile = kept[n] if n < len(kept) else next(fresh)
            if direct is not None:
                backend.add_product(tile, V[columns], direct[rows])
            if mirrored is not None and not (symmetric and rows == columns):
                backend.add_product(tile.T, U[rows], mirrored[columns])
        return direct, mirrored


class _Lookup(Tiles):
    def left(self, X: Matrix) -> Any:
        return self.backend.array(dense(X) if sparse.issparse(X) else X, self.dtype)

    def right(self, Y: Matrix) -> Any:
        return dense(Y[:, -1]).astype(np.intp)

    def fill(self, left: Any, right: Any, out: Any) -> None:
        out[...] = self.kernel.of_entries(left[:, right])


class _Constant(Tiles):
    def left(self, X: Matrix) -> None:
        pass

    def fill(self, left: Any, right: Any, out: Any) -> None:
        out[...] = float(self.kernel.value)


class _Combination(Tiles):
    def __init__(self, kernel: Any, *common: Any) -> None:
        super().__init__(kernel, *common)
        self.parts = [make_tiles(part, *common) for part in (kernel.k1, kernel.k2)]

    def left(self, X: Matrix) -> list[Any]:
        return [part.left(X) for part in self.parts]

    def right(self, Y: Matrix) -> list[Any]:
        return [part.right(Y) for part in self.parts]

    def fill(self, left: Any, right: Any, out: Any) -> None:
        tiles = out, self.backend.empty(tuple(out.shape), self.dtype)
        for part, *sides_and_tile in zip(self.parts, left, right, tiles, strict=True):
            part.fill(*sides_and_tile)
        type(self.kernel).combine(*tiles)


class _Tanimoto(Tiles):
    def points(self, X: Matrix) -> Any:
        return self.kernel.view_of(self.backend.scaled(X, self.scaling))

    def _side(self, X: Matrix, right: bool) -> tuple[Any, Any]:
        X = self.points(X)
        backend = self.backend
        dtype = self.dtype
        factor = backend.right_factor(X.T, dtype) if right else backend.array(X, dtype)
        return factor, backend.array(squared_norms(X), dtype)

    def left(self, X: Matrix) -> tuple[Any, Any]:
        return self._side(X, right=False)

    def right(self, Y: Matrix) -> tuple[Any, Any]:
        return self._side(Y, right=True)

    def fill(self, left: Any, right: Any, out: Any) -> None:
        self.backend.product(left[0], right[0], out)
        self.backend.tanimoto(out, left[1], right[1])


class _Jaccard(_Tanimoto):
    """The distance is 1 less the Tanimoto kernel of the presences."""

    def points(self, X: Matrix) -> Any:
        return self.backend.array(super().points(X) != 0)

    def fill(self, left: Any, right: Any, out: Any) -> None:
        super().fill(left, right, out)
        out -= 1
        out *= out
        out *= -0.5


class _BrayCurtis(Tiles):
    """The distance is ‖x - y‖₁ / ‖x + y‖₁, and for counts the latter is the sum of their totals."""

    def _side(self, X: Matrix, right: bool) -> tuple[Any, Any, bool]:
        X = self.kernel.view_of(self.scaling(X))
        array = self.backend.array
        self.kernel.check_amounts(X)
        totals = np.maximum(X @ np.ones(X.shape[1]), TINY)  # so that two empty rows are 0 apart
        return array(X.T if right else X), array(totals), X.min() < 0

    def left(self, X: Matrix) -> tuple[Any, Any, bool]:
        return self._side(X, right=False)

    def right(self, Y: Matrix) -> tuple[Any, Any, bool]:
        return self._side(Y, right=True)

    def _lengths(self, X: Any, Yt: Any, shape: tuple[int, ...]) -> Any:
        self.backend.distances(X, Yt, "cityblock", out := self.backend.empty(shape, FLOAT64))
        return out

    def fill(self, left: Any, right: Any, out: Any) -> None:
        distances = self._lengths(left[0], right[0], shape := tuple(out.shape))
        if left[2] or right[2]:  # Only a model of an earlier release takes negative values.
            distances /= self._lengths(left[0], -right[0], shape) + TINY
        else:
            distances /= left[1][:, None] + right[1]
        distances *= distances
        out[...] = -0.5 * distances


class ProfileTiles(Tiles):
    """profile(pairing(x, y)), with gamma folded into the rows."""

    by_product = True  # whether the pairing is the matrix product of the two sides' operands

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
            norms = squared_norms(X) ** 0.5
            factors = 1 / (norms + (norms == 0))[:, None]
            X = X.multiply(factors).tocsr() if sparse.issparse(X) else X * factors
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


class _InnerProducts(ProfileTiles):
    def left(self, X: Matrix) -> Any:
        return self.backend.array(self.points(X), self.dtype)

    def right(self, Y: Matrix) -> Any:
        return self.backend.right_factor(self.points(Y).T, self.dtype)

    def pair(self, left: Any, right: Any, out: Any) -> None:
        self.backend.product(left, right, out)


class _Side(NamedTuple):
    """One side of a tile of distances."""

    points: Callable[[], Matrix]  # in float64, made when first needed
    norms: Any  # squared
    largest_norm: float
    factor: Matrix  # what the fast route reads, in working precision
    axes: slice = slice(0, 0)  # the columns on whose axes its first points lie, one on each


class _Differences(ProfileTiles):
    """Distances summed column by column."""

    by_product = False

    def operand(self, side: _Side) -> Matrix:
        return side.factor

    def factor(self, points: Matrix, norms: Any, right: bool) -> Matrix:
        return self.backend.array(points.T if right else points, self.dtype)

    def _side(self, X: Matrix, right: bool) -> _Side:
        norms = squared_norms(points := self.points(X))
        with np.errstate(over="ignore"):  # such a factor is past the safe norm, and unused
            return _Side(
                lambda: points, norms, float(norms.max()), self.factor(points, norms, right)
            )

    def left(self, X: Matrix) -> _Side:
        return self._side(X, right=False)

    def right(self, Y: Matrix) -> _Side:
        return self._side(Y, right=True)

    def is_safe(self, left: _Side, right: _Side, dtype: DType) -> bool:
        # Rounding harms only pairs in which both rows are far from the origin.
        smaller, larger = sorted((left.largest_norm, right.largest_norm))
        return smaller <= SAFE_SQUARED_NORM[dtype] and larger <= _LARGEST_DISTANCE

    def pair(self, left: _Side, right: _Side, out: Any) -> None:
        backend = self.backend
        pairing = self.kernel.pairing
        if self.is_safe(left, right, self.dtype):
            backend.distances(left.factor, right.factor, pairing, out)
        else:
            self.pair_exactly(left, right, out)

    def pair_exactly(self, left: _Side, right: _Side, out: Any) -> None:
        backend = self.backend
        wide = backend.empty(out.shape, FLOAT64)
        backend.distances(left.points(), backend.array(right.points().T), self.kernel.pairing, wide)
        out[...] = wide.clip(None, _LARGEST_DISTANCE)


class _SquaredDistances(_Differences):
    """With [x, ‖x‖², 1] and [-2y, 1, ‖y‖²], one matrix product gives ‖x - y‖²."""

    by_product = True

    def factor(self, points: Matrix, norms: Any, right: bool) -> Matrix:
        if sparse.issparse(points) and right:
            return self.backend.right_factor(-2 * points.T, self.dtype)
        if sparse.issparse(points):
            return self.backend.array(points, self.dtype)
        n_rows = points.shape[0]
        width = points.shape[1] + 2
        stored = self.backend.empty((width, n_rows) if right else (n_rows, width), self.dtype)
        factor = stored.T if right else stored
        factor[:, :-2] = -2 * points if right else points
        factor[:, -2], factor[:, -1] = (1, norms) if right else (norms, 1)
        return stored

    def _side(self, X: Matrix, right: bool) -> _Side:
        root = self.kernel.coefficient(X.shape[1]) ** 0.5
        is_whole = self.kernel.sees_whole_rows
        if not (lifted := is_whole and self.backend.lifted(X, self.scaling, root, self.dtype)):
            return super()._side(X, right)
        factor, norms = lifted
        if right:
            with np.errstate(over="ignore"):
                factor[:, :-2] *= -2
            factor[:, -2:] = factor[:, :-3:-1]
            # BLAS reads a transpose in place, and the compiled loops, for shorter rows, do not.
            factor = factor.T if X.shape[1] > costs.FUSED_COLUMNS else factor.T.copy()
        return _Side(cache(lambda: self.points(X)), norms, float(norms.max()), factor)

    def right(self, Y: Matrix) -> _Side:
        side = super().right(Y)
        if self.scaling.is_sparse or ((points := side.factor[:-2].T)[0] != 0).sum() != 1:
            return side
        first = int(abs(points[0]).argmax())
        diagonal = points[:, first:].diagonal()
        is_axial = (diagonal != 0) & ((points[: len(diagonal)] != 0).sum(1) == 1)
        return side._replace(axes=slice(first, first + int(is_axial.cumprod(0).sum())))

    def pair(self, left: _Side, right: _Side, out: Any) -> None:
        if (n := extent(right.axes)) and self.is_safe(left, right, self.dtype):
            # Such a point meets one column of a row, so it needs no matrix product.
            out[:, :n] = left.factor[:, right.axes]
            out[:, :n] *= right.factor[right.axes, :n].diagonal()
            out[:, :n] += left.factor[:, -2:-1]
            out[:, :n] += right.factor[-1, :n]
            self.backend.product(left.factor, right.factor[:, n:], out[:, n:])
        elif self.is_safe(left, right, self.dtype):
            self.backend.product(left.factor, right.factor, out)
            if sparse.issparse(left.factor):
                out += left.norms[:, None]
                out += right.norms
        elif self.is_safe(left, right, FLOAT64):
            inner = left.points() @ right.points().T
            inner = dense(inner) if sparse.issparse(inner) else inner
            out[...] = left.norms[:, None] + right.norms - 2 * inner
        else:
            self.pair_exactly(left, right, out)


_BY_PAIRING: dict[str | None, type[Tiles]] = {
    None: Tiles,
    "lookup": _Lookup,
    "constant": _Constant,
    "combination": _Combination,
    "tanimoto": _Tanimoto,
    "jaccard": _Jaccard,
    "braycurtis": _BrayCurtis,
    "dot": _InnerProducts,
    "cosine": _InnerProducts,
    "sqeuclidean": _SquaredDistances,
    "cityblock": _Differences,
    "chi2": _Differences,
}


def make_tiles(kernel: Any, scaling: Scaling, dtype: DType, backend: Backend) -> Tiles:
    kind = _BY_PAIRING[kernel.pairing]
    if kind is _SquaredDistances and kernel.has_cusp():
        kind = _Differences
    return kind(kernel, scaling, dtype, backend)
