"""A matrix of distances, in any format. Its rows and its columns are the same samples."""

from dataclasses import replace

import numpy as np

from ..data.arrays import Array
from ..data.names import listed, unique_names
from ..errors import InputError
from ..parallel.runner import Runner
from ..storage.locations import Location
from .dataset import Dataset
from .options import ReadOptions

# A matrix of fewer samples could be symmetric by chance.
_LEAST_SAMPLES = 4
# Only a corner of this many samples is looked at.
_CORNER_SIZE = 20
# This tells distances from the matrix of a graph, in which most entries are 0.
_LEAST_POSITIVE_SHARE = 0.8
_SYMMETRY_TOLERANCE = 1e-3


def not_features(path: Location, kind: str) -> InputError:
    return InputError(
        f"{path} is a matrix of distances between samples. For their principal coordinates, pass "
        f"--distance precomputed. If it is a table of features after all, pass --format {kind}."
    )


def _in_order_of_rows(dataset: Dataset, id_column: str, runner: Runner) -> Dataset:
    """The dataset with its columns in the order of its rows, if both have the same names."""
    ids = dataset.all_labels(id_column, runner).to_pylist()
    names = unique_names([str(each) for each in ids])
    if names == dataset.names or sorted(names) != sorted(dataset.names):
        return dataset
    places = {name: place for place, name in enumerate(dataset.names)}
    return dataset.with_columns([places[name] for name in names])


def looks_like_distances(corner: Array) -> bool:
    """Whether a matrix's top left is symmetric, 0 on the diagonal, and mostly positive."""
    size = len(corner)
    if size < _LEAST_SAMPLES or corner.diagonal().any() or (corner < 0).any():
        return False
    is_symmetric = np.allclose(corner, corner.T, rtol=_SYMMETRY_TOLERANCE, equal_nan=True)
    is_mostly_positive = (corner > 0).sum() > _LEAST_POSITIVE_SHARE * size * (size - 1)
    return bool(is_symmetric and is_mostly_positive)


def check_not_distances(dataset: Dataset, path: Location, kind: str) -> None:
    rows = dataset.rows
    if rows.parts and rows.n_rows == len(dataset.names) and not rows.is_sparse:
        size = min(rows.parts[0].n_rows, _CORNER_SIZE)
        corner = rows.parts[0].source[0:size][:, :size]
        if looks_like_distances(corner.astype(float)):
            raise not_features(path, kind)


def _without_gaps(dataset: Dataset) -> Dataset:
    """Keep the columns of samples between which no distance is missing.

    The rows of the other samples then still lack a distance, and so are dropped later.
    """
    gaps = []
    for values in dataset.values_in_batches():
        gaps += [np.flatnonzero(np.isnan(row)) for row in values]

    # The samples with the fewest gaps are kept first.
    is_kept = np.zeros(len(gaps), bool)
    for sample in sorted(range(len(gaps)), key=lambda sample: len(gaps[sample])):
        is_kept[sample] = not is_kept[gaps[sample]].any()
    return dataset.without(np.flatnonzero(~is_kept).tolist(), "a distance is missing")


def as_distances(dataset: Dataset, options: ReadOptions, runner: Runner) -> Dataset:
    """The dataset with a column for each row, in the same order, unless a model orders them."""
    dataset = replace(dataset, holds_distances=True)
    if options.model or dataset.rows.is_sparse:
        return dataset
    if options.missing in ("mean", "median"):
        raise InputError(
            "A missing distance cannot be filled. Leave samples out with --missing drop."
        )
    if dataset.roles.ids:
        dataset = _in_order_of_rows(dataset, dataset.roles.ids[0], runner)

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
