"""Maps from rows to features: kernel values at given points, sines and cosines, or a user's own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT32, FLOAT64, Array, Matrix, dense, unit_rows
from ..data.rows import Rows
from ..kernels import Kernel
from ..kernels.derivatives import by_differences, derivatives
from ..parallel import costs
from ..parallel.spans import extent, spans
from .scaled_kernel import ScaledKernel

# Beyond so many cycles, a phase in each precision has too few digits left.
_MOST_CYCLES = {FLOAT32: 100, FLOAT64: 1e10}
# The usual wavelength is judged by the frequencies along so many columns.
_WAVELENGTH_COLUMNS = 64

Filler = Callable[[Matrix, Any], None]


@dataclass(frozen=True)
class Features:
    """A map from each row to `rank` numbers.

    Attributes
    ----------
    is_exact : bool
        Whether the features' inner products are the kernel itself.
    is_projection : bool
        Whether they project φ(x) on a span, so that their inner products can only fall short.
    is_random : bool
        Whether their inner products are the kernel plus noise.
    """

    kernel: ScaledKernel

    is_exact: ClassVar[bool] = False
    is_projection: ClassVar[bool] = False
    is_random: ClassVar[bool] = False

    @property
    def rank(self) -> int:
        raise NotImplementedError

    @property
    def landmarks(self) -> Matrix | None:
        """The rows at which the kernel is evaluated, or None for other kinds of features."""
        return None

    @property
    def has_preimages(self) -> bool:
        """Whether `linear_axes` or `ascent` applies to the kernel."""
        return False

    def entry(self) -> dict[str, Any]:
        """What a model's document holds of the features."""
        return {"points": self.landmarks, "frequencies": None}

    def scales(self) -> Array:
        """Without landmarks: the number or matrix S with k(x, y) ≈ features(x) S² features(y)ᵀ."""
        return np.array(1.0)

    def detached_from(self, X: Matrix) -> Self:
        """These features, with a copy of `X` if they hold the caller's."""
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
        """The derivatives of `times` by each scaled column, as rows x columns x outputs."""
        Z = dense(self.kernel.scaling(X))
        bare = self.of_scaled_rows()
        return by_differences(lambda Z: bare.times(Z, weights, Backend()), Z, Z)

    def row_ns(self, rows: Rows, n_vectors: float) -> float:
        """The estimated time, for one row, of its features and their product with some vectors."""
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
            panel = buffer[: extent(rows)]
            fill(X[rows], panel)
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
        n_in_memory = int(backend.room * self.rank / (32 * max(1, self.points.size)))
        tiles = self.kernel.tiles(backend)
        total = None
        for group in spans(self.rank, max(2 * backend.edge, n_in_memory)):
            part, _ = tiles.products(X, self.points[group], weights[group], None)
            if total is None:
                total = part
            else:
                total += part
        return self.kernel.checked(backend.host(total))


@dataclass(frozen=True)
class _Prepared(Features):
    """Features whose filler has been made once, for many calls."""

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


@dataclass(frozen=True)
class Directions(Features):
    """x ↦ x / ‖x‖, for scaled x: the features of the cosine kernel, exactly."""

    width: int

    is_exact = True

    @property
    def rank(self) -> int:
        return self.width

    def derivatives(self, X: Matrix, weights: Array) -> Array:
        # These features are the kernel's values at the axes.
        return derivatives(self.kernel.base, self.kernel.scaling(X), np.eye(self.width), weights)

    def filler(self, backend: Backend) -> Filler:
        def fill(X: Matrix, out: Any) -> None:
            directions = unit_rows(backend.scaled(X, self.kernel.scaling))
            out[...] = dense(directions) if self.kernel.scaling.is_sparse else directions

        return fill

    def row_ns(self, rows: Rows, n_vectors: float) -> float:
        return rows.read_ns + costs.product_ns(1, self.rank, n_vectors)


def exact_features(kernel: ScaledKernel, width: int) -> Features:
    """The features of the linear or the cosine kernel, for rows with so many columns."""
    return Directions(kernel, width) if kernel.base.is_cosine else Coordinates(kernel, width)


def frequencies_per_term(kernel: Kernel, count: int) -> list[int]:
    """How many of `count` frequencies each term of a sum gets.

    A constant term needs one, and the others share the rest alike.
    """
    varies = [any(leaf.pairing != "constant" for leaf in term) for term in kernel.expanded()]
    n_varying = max(varies.count(True), 1)
    n_constant = len(varies) - n_varying
    shares = iter(np.array_split(np.arange(count - n_constant), n_varying))
    return [len(next(shares)) if is_varying else 1 for is_varying in varies]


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
        by_frequency = np.repeat(np.sqrt(np.divide(heights, counts)), counts)
        scales = np.tile(by_frequency, 2)  # A frequency has a cosine and a sine.
        if np.ptp(scales) == 0:
            return np.array(scales[0])
        return np.diag(scales)

    def ascent(self, Z: Array, values: Array, targets: Array) -> Array:
        cos, sin = np.hsplit(values, 2)
        cos_targets, sin_targets = np.hsplit(targets, 2)
        slopes = sin_targets * cos - cos_targets * sin
        return slopes @ self.frequencies.T / (2 * self.kernel.base.gamma)

    def derivatives(self, X: Matrix, weights: Array) -> Array:
        phases = self.kernel.scaling(X) @ self.frequencies
        cos = np.cos(phases)
        sin = np.sin(phases)
        by_output = []
        for column in weights.T:
            cos_weights, sin_weights = np.split(column, 2)
            slopes = sin_weights * cos - cos_weights * sin
            by_output.append(slopes @ self.frequencies.T)
        return np.stack(by_output, axis=2)

    def _usual_wavelength(self) -> float:
        frequency = float(np.median(abs(self.frequencies[:_WAVELENGTH_COLUMNS])))
        if frequency == 0:
            frequency = abs(self.frequencies).max() or 1
        return 2 * np.pi / frequency

    def _phases_of_far_rows(self, X: Matrix, wavelength: float) -> Array:
        """The phases, in cycles, of rows with values so large that they need float64.

        A huge value is folded to one that is still far, and leaves the other columns some digits.
        """
        scaled = self.kernel.scaling(X)
        values = scaled.data if self.kernel.scaling.is_sparse else scaled
        farthest = float(np.float32(_MOST_CYCLES[FLOAT64] * wavelength))
        np.fmod(values, farthest, out=values)
        cycles = scaled @ (self.frequencies / (2 * np.pi))
        return cycles - np.rint(cycles)

    def filler(self, backend: Backend) -> Filler:
        dtype = self.kernel.dtype
        n_frequencies = self.frequencies.shape[1]
        cycles_per_unit = backend.array(self.frequencies / (2 * np.pi), dtype)
        wavelength = self._usual_wavelength()
        buffer = backend.empty((0, n_frequencies), dtype)

        def fill(X: Matrix, out: Any) -> None:
            nonlocal buffer
            if len(buffer) < len(out):
                buffer = backend.empty((len(out), n_frequencies), dtype)
            phases = buffer[: len(out)]

            scaled = backend.scaled(X, self.kernel.scaling)
            if abs(scaled).max() < _MOST_CYCLES[dtype] * wavelength:
                backend.product(backend.array(scaled, dtype), cycles_per_unit, phases)
            else:
                phases[...] = backend.array(self._phases_of_far_rows(X, wavelength), dtype)
            backend.cos_sin(phases, out)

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
