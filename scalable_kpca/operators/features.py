"""Maps from rows to features: kernel values at given points, sines and cosines, or a user's own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT32, FLOAT64, Array, Matrix, dense
from ..data.rows import Rows
from ..kernels import Kernel
from ..kernels.derivatives import by_differences, derivatives
from ..parallel import costs
from ..parallel.spans import extent, spans
from .scaled_kernel import ScaledKernel

_MOST_TURNS = {FLOAT32: 100, FLOAT64: 1e10}  # beyond these a phase has too few digits

Filler = Callable[[Matrix, Any], None]


@dataclass(frozen=True)
class Features:
    """A map from each row to `rank` numbers."""

    kernel: ScaledKernel

    is_exact: ClassVar[bool] = False  # whether their inner products are the kernel itself
    is_projection: ClassVar[bool] = False  # of φ(x) on a span, so that they can only fall short
    is_random: ClassVar[bool] = False  # whether their inner products are the kernel plus noise

    @property
    def rank(self) -> int:
        raise NotImplementedError

    @property
    def landmarks(self) -> Matrix | None:
        """The rows that they are kernel values at, if they are."""
        return None

    @property
    def has_preimages(self) -> bool:
        """Whether `linear_axes` or `ascent` serves their kernel."""
        return False

    def entry(self) -> dict[str, Any]:
        """What a model's document holds of them."""
        return {"points": self.landmarks, "frequencies": None}

    def scales(self) -> Array:
        """Without landmarks: the number or matrix S with k(x, y) ≈ features(x) S² features(y)ᵀ."""
        return np.array(1.0)

    def detached_from(self, X: Matrix) -> Self:
        """These features, with their own copy of `X` if they hold the caller's."""
        return self

    def prepared(self) -> "Features":
        """The same map for a few rows at a time, with all that does not depend on them done."""
        return self

    def of_scaled_rows(self) -> Self:
        """The same map in float64, for dense rows that are already scaled."""
        return replace(self, kernel=ScaledKernel(self.kernel.base))

    def linear_axes(self, weights: Array) -> Array:
        """For the linear kernel: A with features(x) @ weights = scaled(x) @ A."""
        raise NotImplementedError

    def ascent(self, Z: Array, values: Array, targets: Array) -> Array:
        """For the RBF kernel: ∇g / (2 gamma) at each row z, where g = features(z) · target."""
        raise NotImplementedError

    def filler(self, backend: Backend) -> Filler:
        """A function that writes the features of some rows into a panel."""
        raise NotImplementedError

    def derivatives(self, X: Matrix, weights: Array) -> Array:
        """Of `times`, by each scaled column: an array of rows x columns x those of `weights`."""
        Z = dense(self.kernel.scaling(X))
        bare = self.of_scaled_rows()
        return by_differences(lambda Z: bare.times(Z, weights, Backend()), Z, Z)

    def row_ns(self, rows: Rows, n_vectors: float) -> float:
        """The rough cost, for one row, of its features and their product with some vectors."""
        value_ns = self.kernel.base.value_ns(rows.row_values)
        return self.rank * value_ns + costs.product_ns(1, self.rank, n_vectors)

    def panels(
        self, X: Matrix, backend: Backend, height: int | None = None
    ) -> Iterator[tuple[slice, Any]]:
        """Yield (rows, all their features), in one reused buffer."""
        height = height or backend.panel_height(self.rank)
        fill = self.filler(backend)
        buffer = backend.empty((min(height, X.shape[0]), self.rank), self.kernel.dtype)
        for rows in spans(X.shape[0], height):
            fill(X[rows], panel := buffer[: extent(rows)])
            yield rows, panel

    def times(self, X: Matrix, weights: Array, backend: Backend) -> Array:
        """features(X) @ weights, summed in float64."""
        factor = backend.array(weights, self.kernel.dtype)
        total = backend.zeros((X.shape[0], weights.shape[1]))
        for rows, panel in self.panels(X, backend):
            backend.add_product(panel, factor, total[rows])
        return self.kernel.checked(backend.host(total))


@dataclass(frozen=True)
class KernelFeatures(Features):
    """x ↦ k(x, points)."""

    points: Matrix

    is_projection = True

    @classmethod
    def of_rows(cls, kernel: ScaledKernel, rows: Matrix) -> "KernelFeatures":
        return cls(kernel, kernel.base.as_points(rows))

    @property
    def rank(self) -> int:
        return self.points.shape[0]

    @property
    def landmarks(self) -> Matrix:
        return self.points

    @property
    def has_preimages(self) -> bool:
        return self.kernel.base.is_linear or self.kernel.base.is_gaussian

    def detached_from(self, X: Matrix) -> Self:
        return replace(self, points=X.copy()) if self.points is X else self

    def prepared(self) -> Features:
        if self.points.size > costs.FACTOR_VALUES:
            return self
        return _Prepared(self.kernel, self.rank, self.filler(Backend()))

    def of_scaled_rows(self) -> Self:
        return replace(super().of_scaled_rows(), points=dense(self.kernel.scaling(self.points)))

    def linear_axes(self, weights: Array) -> Array:
        return self.kernel.scaling(self.points).T @ weights

    def ascent(self, Z: Array, values: Array, targets: Array) -> Array:
        terms = values * targets
        return terms @ self.points - terms.sum(axis=1, keepdims=True) * Z

    def derivatives(self, X: Matrix, weights: Array) -> Array:
        base = self.kernel.base
        scaling = self.kernel.scaling
        Z = scaling(X)
        total = np.zeros((*X.shape, weights.shape[1]))
        for group in spans(self.rank, costs.TILE_EDGE):
            total += derivatives(base, Z, scaling(self.points[group]), weights[group])
        return total

    def filler(self, backend: Backend) -> Filler:
        tiles = self.kernel.tiles(backend)
        right = tiles.right(self.points)
        return lambda X, out: tiles.fill(tiles.left(X), right, out)

    def times(self, X: Matrix, weights: Array, backend: Backend) -> Array:
        if not weights.shape[1]:
            return np.zeros((X.shape[0], 0))
        # The points may be all the training rows, so they are prepared a group at a time.
        fitting = int(backend.room * self.rank / (32 * max(1, self.points.size)))
        tiles = self.kernel.tiles(backend)
        total = None
        for group in spans(self.rank, max(2 * backend.edge, fitting)):
            part, _ = tiles.products(X, self.points[group], weights[group], None)
            total = part if total is None else total.__iadd__(part)
        return self.kernel.checked(backend.host(total))


@dataclass(frozen=True)
class _Prepared(Features):
    width: int
    fill: Filler

    @property
    def rank(self) -> int:
        return self.width

    def filler(self, backend: Backend) -> Filler:
        return self.fill


@dataclass(frozen=True)
class Coordinates(Features):
    """x ↦ x, scaled: the features of the linear kernel, exactly."""

    width: int

    is_exact = True

    @property
    def rank(self) -> int:
        return self.width

    @property
    def has_preimages(self) -> bool:
        return True

    def linear_axes(self, weights: Array) -> Array:
        return weights

    def derivatives(self, X: Matrix, weights: Array) -> Array:
        return np.broadcast_to(weights, (X.shape[0], *weights.shape))

    def filler(self, backend: Backend) -> Filler:
        def fill(X: Matrix, out: Any) -> None:
            scaled = backend.scaled(X, self.kernel.scaling)
            out[...] = dense(scaled) if self.kernel.scaling.is_sparse else scaled

        return fill

    def row_ns(self, rows: Rows, n_vectors: float) -> float:
        return rows.read_ns + costs.product_ns(1, self.rank, n_vectors)


def frequencies_per_term(kernel: Kernel, count: int) -> list[int]:
    """A constant term of a sum needs one, and the others share alike."""
    varies = [any(leaf.pairing != "constant" for leaf in term) for term in kernel.expanded()]
    n_varying = sum(varies) or 1
    shares = iter(np.array_split(np.arange(count - len(varies) + n_varying), n_varying))
    return [len(next(shares)) if each else 1 for each in varies]


@dataclass(frozen=True)
class FourierFeatures(Features):
    """x ↦ [cos(x Ω), sin(x Ω)]. Divided by √(columns of Ω), their inner products estimate k."""

    frequencies: Array

    is_random = True

    @property
    def rank(self) -> int:
        return 2 * self.frequencies.shape[1]

    @property
    def has_preimages(self) -> bool:
        return self.kernel.base.is_gaussian and self.kernel.base.sees_whole_rows

    def entry(self) -> dict[str, Any]:
        return super().entry() | {"frequencies": self.frequencies}

    def scales(self) -> Array:
        origin = np.zeros((1, len(self.frequencies)))
        terms = self.kernel.base.expanded()
        heights = [np.prod([leaf.diagonal(origin)[0] for leaf in term]) for term in terms]
        counts = frequencies_per_term(self.kernel.base, self.rank // 2)
        scales = np.tile(np.repeat(np.sqrt(np.divide(heights, counts)), counts), 2)
        return np.diag(scales) if np.ptp(scales) else np.array(scales[0])

    def ascent(self, Z: Array, values: Array, targets: Array) -> Array:
        cos, sin = np.hsplit(values, 2)
        a, b = np.hsplit(targets, 2)
        return (b * cos - a * sin) @ self.frequencies.T / (2 * self.kernel.base.gamma)

    def derivatives(self, X: Matrix, weights: Array) -> Array:
        phases = self.kernel.scaling(X) @ self.frequencies
        cos = np.cos(phases)
        sin = np.sin(phases)
        pairs = zip(*np.hsplit(weights.T, 2), strict=True)
        return np.stack([(b * cos - a * sin) @ self.frequencies.T for a, b in pairs], axis=2)

    def _far_turns(self, X: Matrix, wavelength: float) -> Array:
        """A huge value is folded to one that is still far, and leaves the other columns digits."""
        scaled = self.kernel.scaling(X)
        values = scaled.data if self.kernel.scaling.is_sparse else scaled
        np.fmod(values, float(np.float32(_MOST_TURNS[FLOAT64] * wavelength)), out=values)
        turns = scaled @ (self.frequencies / (2 * np.pi))
        return turns - np.rint(turns)

    def filler(self, backend: Backend) -> Filler:
        dtype = self.kernel.dtype
        per_turn = backend.array(self.frequencies / (2 * np.pi), dtype)
        buffer = backend.empty((0, per_turn.shape[1]), dtype)
        wavelength = (
            2 * np.pi / (np.median(abs(self.frequencies[:64])) or abs(self.frequencies).max() or 1)
        )

        def fill(X: Matrix, out: Any) -> None:
            nonlocal buffer
            if len(buffer) < len(out):
                buffer = backend.empty((len(out), per_turn.shape[1]), dtype)
            scaled = backend.scaled(X, self.kernel.scaling)
            if abs(scaled).max() < _MOST_TURNS[dtype] * wavelength:
                backend.product(backend.array(scaled, dtype), per_turn, buffer[: len(out)])
            else:
                buffer[: len(out)] = backend.array(self._far_turns(X, wavelength), dtype)
            backend.cos_sin(buffer[: len(out)], out)

        return fill


@dataclass(frozen=True)
class MappedFeatures(Features):
    """x ↦ function(x), for a function from scaled rows to an array with `width` columns."""

    function: Callable[[Matrix], Array]
    width: int

    @property
    def rank(self) -> int:
        return self.width

    def entry(self) -> dict[str, Any]:
        return super().entry() | {"object": self.function}

    def filler(self, backend: Backend) -> Filler:
        backend.check_python(self.function)
        return lambda X, out: np.copyto(out, self.function(self.kernel.scaling(X)))
