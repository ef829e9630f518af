"""The outcome of `tune`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...estimators.kernel_pca import KernelPCA
from .display import TuningDisplay, at_value
from .parallel_analysis import Structure
from .trials import Trials


@dataclass(repr=False, eq=False)
class Tuning:
    """What `tune` chose, and why. It prints as a table.

    Attributes
    ----------
    gamma : float or None
        None for a kernel that has none.
    n_neighbors : int or None
        It is chosen in place of gamma for the diffusion kernel, and is None for any other.
    n_components : int
        0 if nothing stands above noise. The gamma is then the median heuristic's.
    estimator : KernelPCA
        An unfitted copy, with both set. One that was tuned to predict `y` also whitens its scores,
        and for 30 or more it has `variance_tol=1e-2`, unless it has a tolerance already.
    metric : {"excess", "accuracy", "r2", "trustworthiness"}
        What the choice made as large as it could.
    score : float
        The value of that metric.
    """

    gamma: float | None
    n_components: int
    estimator: KernelPCA
    gammas: list[float | None]
    evidence: Structure | Trials
    n_neighbors: int | None = None
    neighbor_counts: list[int] | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "evidence" not in state:
            # Release 0.2 pickled the fields of the evidence as attributes of the tuning.
            state["evidence"] = Structure._make(state.pop(name) for name in Structure._fields)
        vars(self).update(state)

    @property
    def metric(self) -> str:
        return self.evidence.column

    @property
    def score(self) -> float:
        return float(self.evidence.merits[self._best])

    @property
    def _best(self) -> int:
        return self._tried.index(getattr(self, self._parameter))

    @property
    def _parameter(self) -> str:
        return "gamma" if self.n_neighbors is None else "n_neighbors"

    @property
    def _tried(self) -> list[Any]:
        return self.neighbor_counts or self.gammas

    def to_frame(self) -> Any:
        """The evidence.

        Returns
        -------
        pandas.DataFrame
            For each `gamma` or `n_neighbors`, its best `n_components`, and a column that is named
            after `metric`.

        Examples
        --------
        >>> list(tuning.to_frame())
        ['gamma', 'n_components', 'excess']
        """
        counts = self.evidence.counts
        merits = self.evidence.merits
        return pd.DataFrame(
            {self._parameter: self._tried, "n_components": counts, self.metric: merits}
        )

    def plot(self, *, ax: Any = None) -> TuningDisplay:
        """Draw the evidence for each gamma, and for each k at the chosen one. Needs matplotlib.

        Returns
        -------
        A display with `figure_` and `axes_`.

        Examples
        --------
        >>> tuning.plot().figure_.savefig("tuning.png")
        """
        return TuningDisplay(self._tried, self._best, self.evidence, self._parameter).plot(ax=ax)

    def __repr__(self) -> str:
        table = self.to_frame().to_string(index=False, float_format="{:.3g}".format)
        where = at_value(self._parameter, self._tried[self._best])
        return f"{table}\n\n{self.evidence.verdict(self._best, where)}"
