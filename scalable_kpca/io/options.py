"""How to read a data file. Whatever is None is guessed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.arrays import Array
from ..estimators.kernel_pca import KernelPCA, model_of
from ..model.encoding import USUAL_MISSING, Encoding


class Expected(NamedTuple):
    """What a fitted model needs of a file."""

    names: Sequence[str] | None  # of its numeric features
    means: Sequence[float]  # of the same
    encoding: Encoding
    deviations: Sequence[float] = ()
    takes_amounts: bool = False  # so that a column which it lacks would change every distance
    takes_distances: bool = False

    @classmethod
    def by(cls, fitted: KernelPCA) -> "Expected":
        model = model_of(fitted)
        names = getattr(fitted, "feature_names_in_", None)
        encoding = Encoding.of(model.encoding)
        numeric = slice(fitted.n_features_in_ - len(encoding.level_names))
        means = model.columns.mean[numeric]
        deviations = model.columns.variance[numeric] ** 0.5
        names = None if names is None else [*names[numeric]]
        kernel = model.projection.kernel.base
        takes = kernel.takes_amounts, not kernel.has_coordinates
        return cls(names, means.tolist(), encoding, deviations.tolist(), *takes)

    def usual_range(self) -> Array:
        return self.means + np.outer([-3, 3], self.deviations)


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    key: str | None = None  # an array of a container, or a sheet of a workbook
    transpose: bool | None = None
    distance: str | None = None  # the metric that the rows are for
    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    id_column: Sequence[str] = ()
    keep: Sequence[str] = ()
    measured: Sequence[str] = ()  # features, however much they look like ids
    categorical: Sequence[str] = ()
    weight_column: str | None = None
    color: str | None = None
    target: str | None = None
    metadata: str | None = None  # a second table, with more columns for the same ids
    missing: str | None = None  # "error", "drop", "mean" or "median"
    na_values: Sequence[str] = ()
    no_markers: bool = False  # whether numbers such as -999 are measurements
    first_index: int | None = None  # of an svmlight file's columns
    separator: str | None = None  # " " stands for any run of white space
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header: bool | None = None
    header_rows: int | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    is_monitored: bool = False  # whether an odd row is an alarm, and so no fault of the file
    holds_labels: bool = False  # alone, as a sample sheet does, so that it may have no number
    labels_are_optional: bool = False
    known_names: Sequence[str] | None = None  # that a header would have, if any are known
    model: Expected | None = None

    @property
    def holds_distances(self) -> bool:
        return self.distance == "precomputed"

    @property
    def may_be_mistaken(self) -> bool:
        """Whether neither a model nor a flag says that the file's columns are features."""
        return not (self.model or self.format or self.columns or self.holds_labels)

    @property
    def missing_spellings(self) -> list[str]:
        return [*USUAL_MISSING, *self.na_values]
