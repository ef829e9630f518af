"""What commands share: opening the data, on the right cluster, with notes on what was read."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError, NotFiniteError
from ..io.dataset import Dataset
from ..io.options import ReadOptions
from ..io.reading import find_files, open_dataset
from ..parallel.runner import Runner
from .printing import note

_PASSED_THROUGH = (
    *("columns", "id_column", "na_values", "separator", "decimal"),
    *("thousands", "encoding", "header", "skip_rows", "key"),
)


def run_options(args: Namespace) -> dict[str, Any]:
    return {
        "n_jobs": args.threads,
        "memory_limit": args.memory_limit,
        "verbose": not args.quiet,
        "device": args.device,
    }


def check_distinct(inputs: list[str | None], outputs: list[str | None]) -> None:
    """Refuse to write over an input, or twice to one place."""
    taken = {file.resolve() for each in inputs if each for file in find_files(each)}
    for output in filter(None, outputs):
        if Path(output).resolve() in taken:
            raise InputError(
                f"{output} is already used in this command. Choose another output name."
            )
        taken.add(Path(output).resolve())


@contextmanager
def reading(args: Namespace, location: str, fitted: Any = None) -> Iterator[Dataset]:
    """Open a data file; with a `fitted` estimator, as the columns that it expects."""
    names = getattr(fitted, "feature_names_in_", None)
    options = ReadOptions(
        drop_missing=args.missing == "drop",
        model_columns=None if names is None else tuple(names),
        model_width=getattr(fitted, "n_features_in_", None),
        **{name: getattr(args, name) for name in _PASSED_THROUGH},
    )
    # Other machines cannot see this one's temporary folder, but must see where outputs go.
    remote = args.cluster or args.scheduler or args.scheduler_file
    beside_output = Path(getattr(args, "output", None) or "report").resolve().parent
    parent = args.scratch or (beside_output if remote else None)
    # A plan for a cluster is made here, where there may be no such device.
    runner = Runner(
        args.threads, args.memory_limit, not args.quiet, None if remote else args.device
    )
    with tempfile.TemporaryDirectory(
        prefix=".kpca-", dir=parent, ignore_cleanup_errors=True
    ) as scratch:
        dataset = open_dataset(location, options, runner, Path(scratch))
        for text in dataset.notes:
            note(text)
        try:
            yield dataset
        except NotFiniteError:
            # Only now is it worth a pass to count them and to find their place in the file.
            dataset.without_missing(runner, allowed=False)
            raise
