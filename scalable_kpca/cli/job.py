"""What commands share: opening the data, on the right cluster, with notes on what was read."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..data.moments import column_moments
from ..errors import InputError, NotFiniteError
from ..estimators.kernel_pca import KernelPCA, model_of
from ..io.column_statistics import explain_gaps
from ..io.dataset import Dataset
from ..io.listing import find_files
from ..io.options import Expected, ReadOptions
from ..io.reading import SUFFIXES, open_dataset
from ..model.archive import check_archive_path
from ..model.encoding import Encoding
from ..parallel import costs
from ..parallel.claims import clear_stale, drafting
from ..parallel.memory import parse_size
from ..parallel.runner import Runner
from .printing import note


def check_sizes(args: Namespace) -> None:
    least = {"memory_limit": costs.LEAST_LIMIT_BYTES, "worker_memory": costs.LEAST_WORKER_BYTES}
    for name, bound in least.items():
        if (size := getattr(args, name, None)) is not None and parse_size(size) < bound:
            flag = f"--{name.replace('_', '-')}"
            raise InputError(
                f"{flag} {size} means {parse_size(size):,} bytes. Raise {flag} to at least "
                f"{bound // 10**6}MB, the least that works, and give its unit, as in 4GB."
            )


def may_be_remote(args: Namespace) -> bool:
    return bool(args.cluster or args.scheduler or args.scheduler_file)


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
        path = Path(output).resolve()
        if any(each.is_relative_to(path) or path.is_relative_to(each) for each in taken):
            raise InputError(
                f"{output} is already used in this command. Choose another output name."
            )
        taken.add(path)


def check_model_output(name: str) -> None:
    if SUFFIXES.get(Path(name).suffix.lower()) in ("csv", "parquet", "npy", "zarr", "xlsx"):
        raise InputError(
            f"-o names the model file, such as model.kpca. For a table like {name}, use kpca fit "
            f"--scores {name}, or kpca score."
        )
    check_archive_path(Path(name))


def _expected(fitted: KernelPCA) -> Expected:
    model, names = model_of(fitted), getattr(fitted, "feature_names_in_", None)
    encoding = Encoding.of(model.encoding)
    numeric = slice(fitted.n_features_in_ - len(encoding.level_names))
    means, deviations = model.columns.mean[numeric], model.columns.variance[numeric] ** 0.5
    names = None if names is None else [*names[numeric]]
    return Expected(names, means.tolist(), encoding, deviations.tolist())


@contextmanager
def private_folder(args: Namespace, parent: str | None = None) -> Iterator[Path]:
    """One that lasts for this run, and that workers can see."""
    output = Path(getattr(args, "output", None) or "report").resolve()
    # Other machines cannot see this one's temporary folder, but must see where outputs go.
    usual = output.parent if may_be_remote(args) else tempfile.gettempdir()
    chosen = parent or getattr(args, "scratch", None) or usual
    place = Path(os.path.expandvars(chosen)).expanduser().resolve() / "kpca"
    if not place.parent.is_dir():
        raise InputError(f"There is no folder {place.parent}. Make it, or name another.")
    clear_stale(place.parent, place.name)
    with drafting(place) as folder:
        folder.mkdir(0o700)
        yield folder


@contextmanager
def reading(args: Namespace, location: str, fitted: KernelPCA | None = None) -> Iterator[Dataset]:
    """Open a data file; with a `fitted` estimator, as the columns that it expects."""
    given = {each.name: getattr(args, each.name, None) for each in fields(ReadOptions)}
    given["model"] = None if fitted is None else _expected(fitted)
    options = ReadOptions(**{name: value for name, value in given.items() if value is not None})
    is_remote = may_be_remote(args)
    # A plan for a cluster is made here, where there may be no such device.
    runner = Runner(
        args.threads, args.memory_limit, not args.quiet, None if is_remote else args.device
    )
    with private_folder(args) as scratch:
        dataset = open_dataset(location, options, runner, scratch)
        for text in dataset.notes:
            note(text)
        try:
            if fitted and dataset.rows.check_ranges:  # a fit does so in its own first read
                column_moments(dataset.on(runner), runner)
            yield dataset
        except NotFiniteError:
            # Only now is it worth a pass to count them and to find their place in the file.
            explain_gaps(dataset, runner)
            raise
        for signature in dataset.signatures:
            signature.check()
