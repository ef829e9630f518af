"""The diffusion kernel's features in ONNX."""

from ..data.arrays import Array, Matrix, dense
from ..operators.scaled_kernel import ScaledKernel
from ..operators.walk.closeness import Closeness
from .graph import Value


def walk_times(kernel: ScaledKernel, points: Matrix, X: Value, weights: Array) -> Value:
    """z(x) @ weights for scaled rows, by the steps of `WalkFeatures.steps`."""
    prepared = Closeness(kernel, points)
    columns, _ = kernel.base.own_view
    if columns is not None:
        X = X.apply("Gather", list(columns), axis=1)
    if prepared.origin is not None:
        X = X - prepared.origin
    closeness = X @ dense(prepared.right) - prepared.halves

    count = int(kernel.base.n_neighbors)
    cutoffs = closeness.apply("TopK", [count + 1], axis=1).apply("Gather", [count], axis=1)
    differences = closeness - cutoffs
    gaps = differences.replaced_where("Less", 0, 0)
    totals = gaps.sums()
    is_at_cutoff = X.graph.node("Where", differences.apply("Equal", 0), 1, 0)
    shares = X.graph.node("Where", totals.apply("Equal", 0), is_at_cutoff, gaps / totals)
    chances = shares * shares
    return chances @ weights / chances.sums()
