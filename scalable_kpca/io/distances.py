"""A matrix of distances, in any format. Its rows and its columns are the same samples."""

from dataclasses import replace

import numpy as np

from ..data.arrays import Array
from ..data.names import listed, unique_names
from ..errors import InputError
from ..parallel import costs
from ..parallel.runner import Runner
from ..storage.locations import Location
from .dataset import Dataset
from .options import ReadOptions

_LEAST_SAMPLES = 4  # Fewer could be symmetric by chance.
_TRIED_SAMPLES = 20
_MOSTLY = 0.8  # In the matrix of a graph, most entries are 0.


def not_features(path: Location, kind: str) -> InputError:
    return InputError(
        f"{path} is a matrix of distances between samples. For their principal coordinates, pass "
        f"--distance precomputed. If it is a table of features after all, pass --format {kind}."
    )


def _in_order_of_rows(dataset: Dataset, id_column: str, runner: Runner) -> Dataset:
    """Unless the rows and the columns have other names, when their order is all there is."""
    ids = dataset.labels_at(id_column, np.arange(dataset.rows.n_rows), runner).to_pylist()
    names = unique_names([*map(str, ids)])
    if names == dataset.names or sorted(names) != sorted(dataset.names):
        return dataset
    places = {name: place for place, name in enumerate(dataset.names)}
    return dataset.with_columns([places[name] for name in names])


def looks_like_distances(corner: Array) -> bool:
    """Whether a matrix's top left is symmetric, 0 on the diagonal, and mostly positive."""
    size = len(corner)
    is_symmetric = np.allclose(corner, corner.T, rtol=1e-3, equal_nan=True)
    is_filled = (corner > 0).sum() > _MOSTLY * size * (size - 1) and not (corner < 0).any()
    return bool(
        size >= _LEAST_SAMPLES and is_symmetric and is_filled and not corner.diagonal().any()
    )


def check_not_distances(dataset: Dataset, path: Location, kind: str) -> None:
    rows = dataset.rows
    if rows.parts and rows.n_rows == len(dataset.names) and not rows.is_sparse:
        count = min(rows.parts[0].n_rows, _TRIED_SAMPLES)
        if looks_like_distances(rows.parts[0].source[0:count][:, :count].astype(float)):
            raise not_features(path, kind)


def _without_gaps(dataset: Dataset) -> Dataset:
    """Keeps columns between which no distance is missing. The other rows then still lack one."""
    gaps = []
    for part in dataset.rows.parts:
        step = costs.BATCH_VALUES // dataset.rows.n_columns + 1
        for values, *_ in part.source.batches(slice(0, part.n_rows), step):
            gaps += [np.flatnonzero(np.isnan(row)) for row in values]
    is_kept = np.zeros(len(gaps), bool)
    for sample in sorted(range(len(gaps)), key=lambda sample: len(gaps[sample])):
        is_kept[sample] = not is_kept[gaps[sample]].any()
    return dataset.without(np.flatnonzero(~is_kept).tolist(), "a distance is missing")


def as_distances(dataset: Dataset, options: ReadOptions, runner: Runner) -> Dataset:
    """With a column for each row, in the same order. A model matches the columns by itself."""
    dataset = replace(dataset, holds_distances=True)
    if options.model or dataset.rows.is_sparse:
        return dataset
    if options.missing in ("mean", "median"):
        raise InputError(
            "A missing distance cannot be filled. Leave samples out with --missing drop."
        )
    for id_column in dataset.roles.ids[:1]:
        dataset = _in_order_of_rows(dataset, id_column, runner)
    n_rows = dataset.rows.n_rows
    names = dataset.names
    if n_rows == len(names):
        return _without_gaps(dataset) if options.missing == "drop" else dataset
    if options.missing == "drop":
        return dataset
    raise InputError(
        f"A matrix of distances must be square, or a triangle, but this has {n_rows:,} rows and "
        f"{len(names):,} columns of numbers: {listed(names, 6)}. If a column holds the samples' "
        "names, pass it as --id-column. If each row is one pair of samples, pivot them to a "
        "square. To leave a sample out, remove both its row and its column."
    )
