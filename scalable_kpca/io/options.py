"""How to read a data file. Whatever is None is guessed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.arrays import Array
from ..estimators.kernel_pca import KernelPCA
from ..estimators.state import model_of
from ..model.encoding import USUAL_MISSING, Encoding

# A value is usual if it is within this many standard deviations of its column's mean.
_USUAL_DEVIATIONS = 3


class Expected(NamedTuple):
    """What a fitted model needs of a file.

    Attributes
    ----------
    names, means, deviations
        Each has an entry for every numeric feature. `names` is None if they had no names.
    takes_amounts
        Whether the kernel compares amounts, so that a column which the model lacks would change
        every distance.
    """

    names: Sequence[str] | None
    means: Sequence[float]
    encoding: Encoding
    deviations: Sequence[float] = ()
    takes_amounts: bool = False
    takes_distances: bool = False

    @classmethod
    def by(cls, fitted: KernelPCA) -> "Expected":
        model = model_of(fitted)
        encoding = Encoding.of(model.encoding)
        n_numeric = fitted.n_features_in_ - len(encoding.level_names)
        names = getattr(fitted, "feature_names_in_", None)
        kernel = model.projection.kernel.base
        return cls(
            names=None if names is None else list(names[:n_numeric]),
            means=model.columns.mean[:n_numeric].tolist(),
            encoding=encoding,
            deviations=(model.columns.variance[:n_numeric] ** 0.5).tolist(),
            takes_amounts=kernel.takes_amounts,
            takes_distances=not kernel.has_coordinates,
        )

    def usual_range(self) -> Array:
        """Two rows, with the lowest and the highest usual value of each numeric feature."""
        return self.means + np.outer([-_USUAL_DEVIATIONS, _USUAL_DEVIATIONS], self.deviations)


@dataclass(frozen=True)
class ReadOptions:
    """The flags for reading, and what the command knows about the file.

    Attributes
    ----------
    key
        The array to read of a container, or the sheet of a workbook.
    distance
        The metric that the rows will be compared by.
    measured
        Columns that are features, however much they look like ids.
    metadata
        The path of a second table, which has more columns for the same ids.
    missing
        One of "error", "drop", "mean" and "median".
    no_markers
        Whether numbers such as -999 are measurements.
    first_index
        The index of the first column in an svmlight file.
    separator
        The character between cells. A space stands for any run of white space.
    is_monitored
        Whether an odd row is an alarm, and so no fault of the file.
    holds_labels
        Whether the file may hold only labels and no numbers, as a sample sheet does.
    known_names
        The names that a header would have, if any are known.
    """

    format: str | None = None
    key: str | None = None
    transpose: bool | None = None
    distance: str | None = None
    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    id_column: Sequence[str] = ()
    keep: Sequence[str] = ()
    measured: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight_column: str | None = None
    color: str | None = None
    target: str | None = None
    metadata: str | None = None
    missing: str | None = None
    na_values: Sequence[str] = ()
    no_markers: bool = False
    first_index: int | None = None
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header: bool | None = None
    header_rows: int | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    is_monitored: bool = False
    holds_labels: bool = False
    labels_are_optional: bool = False
    known_names: Sequence[str] | None = None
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
