"""A command's output of one row for each row of its input."""

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass

from dask.tokenize import tokenize

from ..data.arrays import Array
from ..estimators.kernel_pca import KernelPCA
from ..estimators.parameters import runner_for
from ..estimators.state import model_of
from ..io.dataset import Dataset
from ..io.writing.scores import Columns, Destination, write_output
from ..io.writing.spool import Spool, Summary, spooled
from ..model.fitting.description import output_dtype
from ..model.fitting.finishing.signs import extremes_of, merge_extremes, signs_from
from ..operators.mapping import RowMap
from ..operators.projection import Projection
from ..parallel.checkpoint import make_folder
from ..parallel.runner import Runner
from ..storage.claims import drafting, holders, holding
from ..storage.locations import Location, locate
from .places import may_be_remote, private_folder
from .printing import note


@dataclass
class Writer:
    destination: Destination
    args: Namespace
    held: ExitStack  # until the outputs are published
    spool: Spool | None = None
    signs: Array | None = None

    def check_room_for(self, dataset: Dataset) -> None:
        if dataset.roles.carried or dataset.n_dropped is not None:
            self.destination.check_room_for_labels()

    def _folder_for(self, *inputs: object) -> Location:
        """For the pieces: a hidden one or, in a checkpoint, one that the next run finds."""
        path = self.destination.path
        if not (checkpoint := self.args.checkpoint):
            if path.is_local or self.destination.is_by_workers:
                return self.held.enter_context(drafting(path.resolve()))
            return self.held.enter_context(private_folder(self.args))
        parent = make_folder(locate(checkpoint)).resolve()
        name = f"rows-{tokenize(str(path.identity()))[:8]}"
        folder = parent / f"{name}-{tokenize(*inputs)}"
        self.held.enter_context(holding(folder, waits=False))
        for other in parent.iterdir():
            if other.name.startswith(name) and other != folder and not holders(other):
                other.remove()
                note(f"Could not resume {path}: it was for another model or other input.")
        return folder

    def compute(
        self,
        row_map: RowMap,
        dataset: Dataset,
        runner: Runner,
        summary: Summary,
        known: Array | None = None,
    ) -> Spool:
        is_shared = self.destination.is_by_workers or not may_be_remote(self.args)
        self.spool = spooled(
            row_map,
            dataset,
            runner,
            summary,
            self._folder_for(dataset.rows.signature, row_map, known),
            self.destination.path,
            known,
            is_resumable=bool(self.args.checkpoint),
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
        runner = runner_for(estimator)
        projection = model_of(estimator).scoring
        dtype = output_dtype(dataset.rows.dtype)
        if self.spool is None:
            self.compute_scores(projection, dataset, runner, known)
        self.write(Columns(list(estimator.get_feature_names_out()), dtype, self.signs), runner)
