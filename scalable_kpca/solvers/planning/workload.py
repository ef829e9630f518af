"""All that the planner knows of a fit."""

from dataclasses import dataclass, field

import numpy as np

from ...accuracy.tolerances import Tolerances
from ...data.arrays import FLOAT64, DType
from ...data.sample import capped_sample
from ...kernels import Kernel


@dataclass(frozen=True)
class Workload:
    """The shapes of a fit, the accuracy wanted, the machine, and what a probe of the rows showed.

    Attributes
    ----------
    n_rows, n_columns, n_components, kernel, tolerances, wants_all, max_iter
        These say what is wanted, as in `Problem`.
    dtype : numpy dtype
        The precision of the input.
    sparse_row_values : float or None
        The numbers that a sparse row stores. It is None if the rows are dense.
    is_in_memory : bool
        Whether the caller holds the rows, so that an exact solver need not gather them.
    is_on_cluster, has_checkpoint : bool
        Whether passes run on workers, and whether their results are saved.
    spare_bytes : float
        What `memory_limit` leaves beside the running tasks.
    has_device : bool
        Whether passes run through torch.
    speed_up : float
        How many times faster a pass runs on that device than on one core.
    is_narrow, is_wide, centring_cancels : bool
        These are the findings of the probe, as in `Problem`.
    is_tol_default : bool
        Whether the user named no accuracy, so that the tolerance is the default of `auto`.
    """

    n_rows: int
    n_columns: int
    n_components: int
    kernel: Kernel
    tolerances: Tolerances = field(default_factory=Tolerances)
    wants_all: bool = False
    max_iter: int | None = None
    dtype: DType = FLOAT64
    sparse_row_values: float | None = None
    is_in_memory: bool = True
    is_on_cluster: bool = False
    has_checkpoint: bool = False
    spare_bytes: float = np.inf
    has_device: bool = False
    speed_up: float = 1
    is_narrow: bool = False
    is_wide: bool = False
    centring_cancels: bool = False
    is_tol_default: bool = False
    value_ns: float = field(init=False)  # One kernel value takes about so long on one core.

    def __post_init__(self) -> None:
        object.__setattr__(self, "value_ns", self.kernel.value_ns(self.row_values))

    @property
    def is_sparse(self) -> bool:
        return self.sparse_row_values is not None

    @property
    def row_values(self) -> float:
        return self.n_columns if self.sparse_row_values is None else self.sparse_row_values

    @property
    def row_bytes(self) -> float:
        return FLOAT64.itemsize * self.row_values

    @property
    def n_pairs(self) -> float:
        """The number of kernel values in one triangle of the Gram matrix."""
        return self.n_rows**2 / 2

    def sample_rows(self, wanted: int, least: int = 1) -> int:
        """How many rows a sample can have, if so many are wanted."""
        return capped_sample(wanted, least, self.n_rows, self.row_bytes)
