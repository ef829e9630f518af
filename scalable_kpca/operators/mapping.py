"""Applying a function to every block of rows: at once, or lazily for dask input."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from ..backends.base import Backend
from ..backends.choice import choose_backend
from ..data.arrays import FLOAT64, Array, DType, Matrix
from ..data.inputs import as_dask_array, as_matrix, as_rows, check_finite, is_dask
from ..data.rows import Rows
from ..parallel import costs
from ..parallel.jobs import task_settings
from ..parallel.runner import Runner
from ..parallel.spans import spans
from .features import Features

# A row's working memory is reckoned for so many columns beyond those of the output.
_SPARE_COLUMNS = 16


@dataclass(frozen=True)
class RowMap:
    """A function from a block of rows to as many rows of `width` numbers.

    Its cost is that of evaluating `features` at each row, `repeats` times.
    """

    function: Callable[[Matrix, Backend], Array]
    features: Features
    width: int
    dtype: DType
    label: str
    repeats: float = 1

    def apply(self, X: Any, runner: Runner) -> Any:
        """The output for any input: lazy for a dask collection, otherwise a numpy array."""
        if is_dask(X):
            return self.lazy(X, runner)
        return self.collect(as_rows(X, runner), runner)

    def stream(self, rows: Rows, runner: Runner) -> Iterator[Array]:
        """Yield the output in row order."""
        backend, row_ns, row_bytes = self.needs(rows, runner)
        result_bytes = self.width * self.dtype.itemsize
        blocks = rows.blocks(runner, row_ns, row_bytes, result_bytes=result_bytes)
        shared = runner.broadcast(self)
        jobs = [rows.job(apply_to_block, block, shared, backend) for block in blocks]
        longest = max(block.stop - block.start for block in blocks)
        return runner.stream(jobs, self.label, longest * result_bytes)

    def needs(self, rows: Rows, runner: Runner) -> tuple[Backend, float, float]:
        """The back end for these rows, and the time and the working memory for one of them."""
        n_values = self.repeats * rows.n_rows * self.features.rank
        row_ns = self.repeats * self.features.row_ns(rows, self.width) / runner.speed_up
        backend = choose_backend(runner, n_values, rows.row_bytes)
        return backend, row_ns, costs.vector_bytes(2, self.width + _SPARE_COLUMNS)

    def collect(self, rows: Rows, runner: Runner) -> Array:
        out = np.empty((rows.n_rows, self.width), self.dtype)
        filled = 0
        for block in self.stream(rows, runner):
            out[filled : filled + len(block)] = block
            filled += len(block)
        return out

    def lazy(self, X: Any, runner: Runner) -> Any:
        """The output for a dask array or dataframe, as a dask array with the same row chunks."""
        import dask.array as da
        from dask.delayed import delayed

        X = as_dask_array(X)
        n_values = np.nan_to_num(X.shape[0], nan=np.inf) * self.features.rank * self.repeats
        backend = choose_backend(runner, n_values, FLOAT64.itemsize * X.shape[1])
        row_bytes = costs.vector_bytes(8, self.width + _SPARE_COLUMNS)
        step = max(backend.edge, int(runner.budget.per_task / row_bytes))
        step = min(step, costs.SAMPLE_ROWS)

        # The function is bound in one object, so that the graph holds the model once.
        apply: Any = partial(_apply_to_chunk, self, backend, step, X.chunks[0])
        if len(cloudpickle.dumps(apply)) > costs.MESSAGE_BYTES:
            apply = runner.broadcast(apply)
        return da.map_blocks(
            _call_with_block_number,
            X,
            delayed(apply, name=f"model-{uuid.uuid4().hex}", traverse=False),
            chunks=(X.chunks[0], (self.width,)),
            meta=np.empty((0, self.width), self.dtype),
            dtype=self.dtype,
        )


def apply_to_block(block: Matrix, start: int, row_map: RowMap, backend: Backend) -> Array:
    check_finite(block, start)
    return row_map.function(block, backend).astype(row_map.dtype, copy=False)


def _call_with_block_number(chunk: Any, apply: Callable[..., Array], block_id: Any = None) -> Array:
    return apply(as_matrix(chunk), block_id[0])


def _apply_to_chunk(
    row_map: RowMap, backend: Backend, step: int, sizes: tuple[int, ...], chunk: Matrix, number: int
) -> Array:
    start = sum(sizes[:number])
    if np.isnan(start):  # Dask does not know the sizes of the earlier chunks.
        check_finite(chunk, 0, f" of block {number}")
    else:
        check_finite(chunk, start)

    out = np.empty((chunk.shape[0], row_map.width), row_map.dtype)
    with task_settings():
        for piece in spans(len(out), step):
            out[piece] = row_map.function(chunk[piece], backend)
    return out
