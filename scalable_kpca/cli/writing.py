"""A command's output of one row for each row of its input."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dask.tokenize import tokenize

from ..data.arrays import Array
from ..estimators.kernel_pca import KernelPCA, model_of, runner_for
from ..io.dataset import Dataset
from ..io.scores import Columns, Destination, write_output
from ..io.spool import Spool, Summary, spooled
from ..model.setup import output_dtype
from ..model.signs import extremes_of, merge_extremes, signs_from
from ..operators.mapping import RowMap
from ..operators.projection import Projection
from ..parallel.atomic import hidden_sibling, remove, together
from ..parallel.checkpoint import make_folder
from ..parallel.runner import Runner
from .data import may_be_remote
from .printing import note


@dataclass
class Writer:
    destination: Destination
    checkpoint: Path | None
    is_remote: bool
    folder: Path | None = None
    spool: Spool | None = None
    signs: Array | None = None

    def compute(
        self,
        row_map: RowMap,
        dataset: Dataset,
        runner: Runner,
        summary: Summary,
        known: Array | None = None,
    ) -> Spool:
        path = self.destination.path
        self.folder = hidden_sibling(path.resolve())
        if self.checkpoint:
            name = f"rows-{tokenize(path.name)[:8]}"
            self.folder = (
                make_folder(self.checkpoint).resolve()
                / f"{name}-{tokenize(dataset.rows.stamp, row_map, known)}"
            )
            for other in set(self.folder.parent.glob(f"{name}-*")) - {self.folder}:
                note(f"Could not resume {path}: it was for another model or other input.")
                remove(other)
        is_shared = self.destination.is_by_workers or not self.is_remote
        self.spool = spooled(
            row_map,
            dataset,
            runner,
            summary,
            self.folder,
            path,
            known,
            is_resumable=bool(self.checkpoint),
            is_shared=is_shared,
        )
        return self.spool

    def compute_scores(
        self, projection: Projection, dataset: Dataset, runner: Runner, known: Array | None = None
    ) -> Spool:
        row_map = projection.scores_alone().row_map(output_dtype(dataset.rows.dtype))
        return self.compute(row_map, dataset, runner, Summary(extremes_of, merge_extremes), known)

    def signs_from_scores(self, projection: Projection, dataset: Dataset, runner: Runner) -> Array:
        """Lets the pass that a fit needs for its signs be the one that gives the scores."""
        extremes = self.compute_scores(projection, dataset, runner).summary
        self.signs = signs_from(extremes, projection.kernel.dtype)
        return self.signs

    def write(self, columns: Columns, runner: Runner) -> None:
        assert self.spool
        if labels := write_output(self.destination, columns, self.spool, runner):
            note(f"Wrote each row's id or place in the input to {labels}.")

    def write_scores(
        self, estimator: KernelPCA, dataset: Dataset, known: Array | None = None
    ) -> None:
        runner, projection = runner_for(estimator), model_of(estimator).projection
        dtype = output_dtype(dataset.rows.dtype)
        if self.spool is None:
            self.compute_scores(projection, dataset, runner, known)
        self.write(Columns(list(estimator.get_feature_names_out()), dtype, self.signs), runner)


@contextmanager
def writing(args: Namespace, name: str | None) -> Iterator[Writer | None]:
    """All outputs that are written inside appear together at the end, or none does."""
    checkpoint = Path(args.checkpoint) if getattr(args, "checkpoint", None) else None
    is_remote = may_be_remote(args)
    writer = Writer(Destination.checked(name), checkpoint, is_remote) if name else None
    is_done = False
    try:
        with together():
            yield writer
        is_done = True
    finally:
        if writer and writer.folder and (is_done or not checkpoint):
            remove(writer.folder)
