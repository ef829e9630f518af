"""One run of a command: its checks, its cluster, its data, and outputs that appear together."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from ..analysis.comparing.page import check_page
from ..analysis.figures import check_picture
from ..data.moments import column_moments
from ..errors import InputError, NotFiniteError, SettingError, import_extra
from ..estimators.kernel_pca import KernelPCA
from ..io.dataset import Dataset
from ..io.formats.detection import SUFFIXES
from ..io.listing import find_files
from ..io.options import Expected, ReadOptions
from ..io.preparing.column_statistics import gather_statistics
from ..io.reading import open_dataset
from ..io.signatures import FileSignature
from ..io.writing.scores import Destination
from ..model.archive import check_archive_path
from ..parallel import costs
from ..parallel.memory import parse_size
from ..parallel.runner import Runner
from ..storage.drafts import together
from ..storage.locations import locate
from ..storage.publishing import digest_of
from ..storage.requests import concurrently
from .cluster import computing
from .places import may_be_remote, private_folder
from .printing import note, outputs_of
from .writing import Writer

_MODEL_COMMANDS = ("fit", "calibrate", "update")
_ROW_COMMANDS = ("transform", "score")
# A model's name must not look like that of a table in one of these formats.
_TABLE_FORMATS = ("csv", "parquet", "npy", "zarr", "xlsx")
_MEGABYTE = 10**6


@dataclass
class Invocation:
    """What a command works with.

    Attributes
    ----------
    args
        The parsed command line.
    writer
        The writer of a result for each row, if the command has such an output.
    held
        The contexts, such as a cluster, that stay open until the outputs are to be published.
    next_step
        A suggestion to print below the result.
    """

    args: Namespace
    writer: Writer | None
    held: ExitStack
    next_step: str = ""

    @property
    def options(self) -> dict[str, Any]:
        """The parameters of an estimator that say how it runs."""
        args = self.args
        # A plan for a cluster is made here, where there may be no such device.
        device = None if args.dry_run and may_be_remote(args) else args.device
        return {
            "n_jobs": args.threads,
            "memory_limit": args.memory_limit,
            "verbose": not args.quiet,
            "device": device,
        }

    @cached_property
    def runner(self) -> Runner:
        """A cluster is started only now, so that a wrong flag need not wait in a queue."""
        if not self.args.dry_run:
            self.held.enter_context(computing(self.args))
        return Runner(**self.options)

    def read_options(self, **more: Any) -> ReadOptions:
        given = {each.name: getattr(self.args, each.name, None) for each in fields(ReadOptions)}
        given |= more
        return ReadOptions(**{name: value for name, value in given.items() if value is not None})

    def read(self, location: str, fitted: KernelPCA | None = None, **more: Any) -> Dataset:
        """Open a data file; with a `fitted` estimator, as the columns that it expects."""
        expected = Expected.by(fitted) if fitted else None
        options = self.read_options(model=expected, **more)
        runner = self.runner
        scratch = self.held.enter_context(private_folder(self.args))
        dataset = open_dataset(location, options, runner, scratch)
        for text in dataset.notes:
            note(text)

        self.held.enter_context(_watching(dataset, runner))
        # A fit checks the ranges in its first read. Other commands need a pass for that.
        if fitted and dataset.rows.check_ranges:
            column_moments(dataset.on(runner), runner)
        if self.writer and not options.labels_are_optional:
            self.writer.check_room_for(dataset)
        return dataset


@contextmanager
def _watching(dataset: Dataset, runner: Runner) -> Iterator[None]:
    """Locate any values that are not finite, and at the end check that no file has changed."""
    try:
        yield
    except NotFiniteError:
        # Only now is it worth a pass to count such values and to find their place in the file.
        gather_statistics(dataset, runner, "error")
        raise
    concurrently(FileSignature.check, dataset.signatures)


def _check_sizes(args: Namespace) -> None:
    for flag, size, least in (
        ("--memory-limit", args.memory_limit, costs.LEAST_LIMIT_BYTES),
        ("--worker-memory", args.worker_memory, costs.LEAST_WORKER_BYTES),
    ):
        if size is None:
            continue
        try:
            n_bytes = parse_size(size)
        except SettingError as error:
            raise InputError(f"{flag} must be a size such as 4GB, got {size!r}.") from error
        if n_bytes < least:
            raise InputError(
                f"{flag} {size} means {n_bytes:,} bytes. Raise {flag} to at least "
                f"{least // _MEGABYTE}MB, the least that works, and give its unit, as in 4GB."
            )


def _check_no_overlap(args: Namespace) -> None:
    """No output may replace, hold or lie in an input or another output."""
    inputs = (locate(each) for each in (args.data, args.calibrate, args.metadata) if each)
    taken = {file.identity() for each in inputs for file in find_files(each)}
    if args.model and args.command not in _MODEL_COMMANDS:
        taken.add(locate(args.model).identity())

    for output in outputs_of(args):
        path = locate(output).identity()
        if any(each.is_relative_to(path) or path.is_relative_to(each) for each in taken):
            raise InputError(
                f"{output} is already used in this command. Choose another output name."
            )
        taken.add(path)


def _check_outputs(args: Namespace) -> None:
    """Check that the model, the picture and the page can be written under their names."""
    if args.output and args.command in _MODEL_COMMANDS:
        suffix = locate(args.output).suffix.lower()
        if SUFFIXES.get(suffix) in _TABLE_FORMATS:
            raise InputError(
                f"-o names the model file, such as model.kpca. For a table like {args.output}, use "
                f"kpca fit --scores {args.output}, or kpca score."
            )
        check_archive_path(locate(args.output))
    if args.plot:
        check_picture(locate(args.plot))
    if args.report:
        import_extra("matplotlib", "plot")
        check_page(locate(args.report))


def _revises_its_model(args: Namespace) -> bool:
    if not (args.model and args.command in _MODEL_COMMANDS):
        return False
    return locate(args.model).identity() == locate(args.output).identity()


@contextmanager
def running(args: Namespace) -> Iterator[Invocation]:
    """All outputs that are written inside appear together at the end, or none does."""
    _check_sizes(args)
    _check_no_overlap(args)
    _check_outputs(args)

    row_output = args.output if args.command in _ROW_COMMANDS else args.scores
    with ExitStack() as spools:
        writer = Writer(Destination.checked(row_output), args, spools) if row_output else None
        with together() as outputs, ExitStack() as held:
            if _revises_its_model(args):
                model = locate(args.model).resolve()
                outputs.revised[model] = digest_of(model)
            yield Invocation(args, writer, held)
        if writer and writer.spool:
            writer.spool.folder.remove()
