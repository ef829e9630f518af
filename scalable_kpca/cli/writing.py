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
from ..model.fitting.finishing.training_scores import extremes_of, merge_extremes, signs_from
from ..operators.mapping import RowMap
from ..operators.projection import Projection
from ..parallel.checkpoint import make_folder
from ..parallel.runner import Runner
from ..storage.claims import drafting, holders, holding
from ..storage.locations import Location, locate
from .places import may_be_remote, private_folder
from .printing import note

# So many characters of a hash tell one output from another in a checkpoint.
_HASH_LENGTH = 8


@dataclass
class Writer:
    """Computes each row's result into pieces on disk, and then writes those to the destination.

    Attributes
    ----------
    held
        The contexts, such as the folder of the pieces, that stay open until the outputs are
        published.
    spool
        The pieces, once they are computed.
    signs
        The signs that the scores get on their way out, if they were computed before a fit had
        fixed those.
    """

    destination: Destination
    args: Namespace
    held: ExitStack
    spool: Spool | None = None
    signs: Array | None = None

    def check_room_for(self, dataset: Dataset) -> None:
        if dataset.roles.carried or dataset.n_dropped is not None:
            self.destination.check_room_for_labels()

    def _folder_for(self, *inputs: object) -> Location:
        """The folder for the pieces that are computed from these inputs."""
        if self.args.checkpoint:
            return self._folder_in_checkpoint(inputs)
        path = self.destination.path
        if path.is_local or self.destination.is_by_workers:
            return self.held.enter_context(drafting(path.resolve()))
        return self.held.enter_context(private_folder(self.args))

    def _folder_in_checkpoint(self, inputs: tuple[object, ...]) -> Location:
        """A folder that the next run with the same output and inputs will find again."""
        path = self.destination.path
        parent = make_folder(locate(self.args.checkpoint)).resolve()
        prefix = f"rows-{tokenize(str(path.identity()))[:_HASH_LENGTH]}"
        folder = parent / f"{prefix}-{tokenize(*inputs)}"
        self.held.enter_context(holding(folder, waits=False))

        # Pieces of this output that came from other inputs are of no more use.
        for other in parent.iterdir():
            if other.name.startswith(prefix) and other != folder and not holders(other):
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
        """Spool the result of `row_map` for every row. `known` is that result, if at hand."""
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
        """The signs for a fit, from a pass that also spools the scores and so saves another."""
        extremes = self.compute_scores(projection, dataset, runner).summary
        self.signs = signs_from(extremes, projection.kernel.dtype)
        return self.signs

    def write(self, columns: Columns, runner: Runner) -> None:
        assert self.spool
        labels_path = write_output(self.destination, columns, self.spool, runner)
        if labels_path:
            note(f"Wrote each row's id or place in the input to {labels_path}.")

    def write_scores(
        self, estimator: KernelPCA, dataset: Dataset, known: Array | None = None
    ) -> None:
        runner = runner_for(estimator)
        projection = model_of(estimator).scoring
        dtype = output_dtype(dataset.rows.dtype)
        if self.spool is None:
            self.compute_scores(projection, dataset, runner, known)
        self.write(Columns(list(estimator.get_feature_names_out()), dtype, self.signs), runner)
