"""Products with a radial kernel on an NVIDIA GPU, with each tile kept in registers.

Both matrix products run on float16 tensor cores. Every factor is split into a high and a low half,
which together hold 22 bits, so the result is as accurate as float32 arithmetic.
"""

import linecache
import math
from functools import cache
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from ..data.arrays import FLOAT32, Matrix, squared_norms
from ..kernels.formula import Formula, evaluate
from ..parallel.spans import round_up, spans
from .tiles import SAFE_SQUARED_NORM, ProfileTiles

Tensor = Any

_MOST_COLUMNS = 41  # three products a column and four for the norms fill a depth of 128
_WIDTH = 16  # vectors in one launch
_CHUNK = 2048  # points summed in float32 before they join the float64 total
_ROWS, _POINTS = 128, 64  # of a tile
_WARPS, _STAGES = 4, 3
_TOP_EXPONENT = 14  # factors are scaled to below 2¹⁵, where float16 ends

_TEMPLATES = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "{} * -1",
    "absolute": "tl.abs({})",
    "maximum": "tl.maximum({}, {})",
    "minimum": "tl.minimum({}, {})",
    "sqrt": "tl.sqrt({})",
    "exp": "tl.exp({})",
    "log": "tl.log({})",
}


def can_translate(formula: Formula | None) -> bool:
    finite = formula is not None and np.isfinite(formula.constants).all()
    return bool(finite and formula and formula.operations <= _TEMPLATES.keys())


@cache
def _profile(formula: Formula, exponent: int = 0) -> Any:
    """2 ** exponent times the formula, as a Triton function."""
    operations = {name: f"({text})".format for name, text in _TEMPLATES.items()}
    if exponent:  # fused, so in float32, where the hardware's exp2 is the fastest
        operations["exp"] = f"tl.exp2({{}} * {math.log2(math.e)!r})".format
    constants = [f"tl.full([], {each!r}, t.dtype)" for each in formula.constants]
    value = evaluate(formula.steps, "t", constants, operations)
    source = f"def profile(t):\n    return {value} * {2.0**exponent!r}\n"
    # Triton compiles from source text, which it looks up by the function's file name.
    name = f"<profile {hash(source)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope = {"tl": tl, "__name__": __name__}
    exec(compile(source, name, "exec"), scope)
    return triton.jit(scope["profile"])


@triton.jit
def _map_kernel(values, size, PROFILE: tl.constexpr, BLOCK: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(values + places, PROFILE(tl.load(values + places, places < size)), places < size)


def apply_profile(formula: Formula, tile: Tensor) -> None:
    """In one sweep over memory, where torch would take one for each step."""
    if formula.steps:
        with torch.cuda.device_of(tile):
            _map_kernel[(triton.cdiv(tile.numel(), 1024),)](
                tile, tile.numel(), _profile(formula), 1024
            )


@triton.jit(do_not_specialize=["n_chunks"])
def _product_kernel(
    left,
    right,
    vectors,
    out,
    n_chunks,
    PROFILE: tl.constexpr,
    ROUTE: tl.constexpr,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    POINTS: tl.constexpr,
    CHUNK: tl.constexpr,
):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    points, columns = tl.arange(0, POINTS), tl.arange(0, WIDTH)
    if ROUTE == "product":
        inner = tl.arange(0, DEPTH)
        x = tl.load(left + rows[:, None] * DEPTH + inner[None, :])
    total = tl.zeros((ROWS, WIDTH), tl.float64)
    for _ in range(n_chunks):
        part = tl.zeros((ROWS, WIDTH), tl.float32)
        for start in range(0, CHUNK, POINTS):
            at = start + points
            if ROUTE == "product":
                distances = tl.dot(x, tl.load(right + at[None, :] * DEPTH + inner[:, None]))
            else:
                distances = tl.zeros((ROWS, POINTS), tl.float32)
                for k in tl.static_range(DEPTH):
                    y = tl.load(right + k * CHUNK + at)
                    gap = tl.load(left + rows * DEPTH + k)[:, None] - y[None, :]
                    distances += tl.abs(gap) if ROUTE == "cityblock" else gap * gap
            values = PROFILE(distances)
            # The first 11 bits, which float16 holds exactly.
            top = (values.to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)
            high, low = top.to(tl.float16), (values - top).to(tl.float16)
            v = vectors + at[:, None] * (2 * WIDTH) + columns[None, :]
            v_high, v_low = tl.load(v), tl.load(v + WIDTH)
            # Tensor cores truncate their sums, so each tile starts from zero, small terms first.
            part += tl.dot(high, v_high, tl.dot(high, v_low, tl.dot(low, v_high)))
        total += part.to(tl.float64)
        right += CHUNK * DEPTH
        vectors += CHUNK * 2 * WIDTH
    tl.store(out + rows[:, None] * WIDTH + columns[None, :], total)


def _halves(values: Tensor) -> tuple[Tensor, Tensor]:
    high = values.half()
    return high, (values - high).half()


def _padded(values: Tensor, multiple: int, width: int) -> Tensor:
    padded = values.new_zeros((round_up(len(values), multiple), width))
    padded[: len(values), : values.shape[1]] = values
    return padded


def serves(tiles: Any, n_columns: int) -> bool:
    kernel = tiles.kernel
    # A positive definite profile is largest at 0, so it can be scaled to fit float16.
    bounded = kernel.is_radial and kernel.positive_definite
    narrow = tiles.dtype == FLOAT32 and n_columns <= _MOST_COLUMNS
    return bounded and narrow and kernel.pairing != "chi2" and can_translate(tiles.formula)


class FusedTiles:
    def __init__(self, tiles: ProfileTiles) -> None:
        self.tiles, kernel = tiles, tiles.kernel
        by_product = kernel.pairing == "sqeuclidean" and not kernel.has_cusp()
        self.route = "product" if by_product else kernel.pairing
        self.exponent = _TOP_EXPONENT - math.frexp(kernel.profile(np.zeros(1))[0])[1]

    def products(self, X: Matrix, Y: Matrix, V: Any, U: Any, symmetric: bool) -> tuple[Any, Any]:
        # Using a tile twice would need atomic sums, whose order, and so whose result, varies.
        X, Y = (self.tiles.backend.array(each) for each in (X, Y))
        direct = None if V is None else self._product(X, Y, V)
        return direct, None if U is None or symmetric else self._product(Y, X, U)

    def _product(self, X: Tensor, Y: Tensor, V: Any) -> Tensor:
        tiles, V = self.tiles, self.tiles.backend.array(V)
        left, right = tiles.points(X), tiles.points(Y)
        safe = SAFE_SQUARED_NORM[FLOAT32]
        far_left, far_right = squared_norms(left) > safe, squared_norms(right) > safe
        # Far rows would lose digits here. They stand at the origin with no weight, and are redone.
        left[far_left], right[far_right] = 0, 0
        out = self._near_product(left, right, V * ~far_right[:, None])
        if far_right.any():
            out += tiles.tiled_products(X, Y[far_right], V[far_right], None)[0]
        if far_left.any():
            out[far_left] = tiles.tiled_products(X[far_left], Y, V, None)[0]
        return out

    def _operands(self, left: Tensor, right: Tensor) -> tuple[Any, Any]:
        if self.route != "product":
            depth = left.shape[1]
            chunks = _padded(right.float(), _CHUNK, depth).reshape(-1, _CHUNK, depth)
            return _padded(left.float(), _ROWS, depth), chunks.mT.contiguous()
        (x_high, x_low), (y_high, y_low) = _halves(left), _halves(-2 * right)
        x_norm, y_norm = (_halves(squared_norms(each)[:, None]) for each in (left, right))
        x_one, y_one = torch.ones_like(x_norm[0]), torch.ones_like(y_norm[0])
        x = torch.cat([x_low, x_high, x_norm[1], x_one, x_high, x_norm[0], x_one], 1)
        y = torch.cat([y_high, y_low, y_one, y_norm[1], y_high, y_one, y_norm[0]], 1)
        depth = max(16, triton.next_power_of_2(x.shape[1]))
        return _padded(x, _ROWS, depth), _padded(y, _CHUNK, depth)

    def _near_product(self, left: Tensor, right: Tensor, V: Tensor) -> Any:
        x, y = self._operands(left, right)
        out, part = V.new_empty((len(left), V.shape[1])), V.new_empty((len(x), _WIDTH))
        scales = V.abs().amax(0).clamp(min=1e-290) / 2**_TOP_EXPONENT
        for columns in spans(V.shape[1], _WIDTH):
            vectors = torch.cat(
                _halves(_padded(V[:, columns] / scales[columns], _CHUNK, _WIDTH)), 1
            )
            with torch.cuda.device_of(x):
                _product_kernel[(len(x) // _ROWS,)](
                    *(x, y, vectors, part, len(vectors) // _CHUNK),
                    *(_profile(self.tiles.formula, self.exponent), self.route, x.shape[1]),
                    *(_WIDTH, _ROWS, _POINTS, _CHUNK),
                    num_warps=_WARPS,
                    num_stages=_STAGES,
                )
            out[:, columns] = part[: len(left), : len(scales[columns])]
        return out.mul_(scales / 2.0**self.exponent)
