"""The command line's grammar."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .. import __version__
from .help import Parser

_KERNELS = (
    "rbf", "diffusion", "laplacian", "matern", "poly", "sigmoid", "cosine", "linear", "chi2",
    "tanimoto",
)  # fmt: skip
_QUEUES = ("slurm", "pbs", "sge", "lsf", "htcondor")
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "space": " "}
_TABLE_FORMATS = ("csv", "parquet", "xlsx", "arff", "json")
_ARRAY_FORMATS = ("npy", "npz", "safetensors", "zarr", "hdf5", "matlab", "svmlight", "mtx")
_FORMATS = _TABLE_FORMATS + _ARRAY_FORMATS
_FORMAT_ALIASES = {
    "tsv": "csv",
    "text": "csv",
    "xls": "xlsx",
    "h5": "hdf5",
    "mat": "matlab",
    "libsvm": "svmlight",
    "matrixmarket": "mtx",
}
_STATISTICS = ("combined", "reconstruction", "t2")
_MISSING_RULES = ("error", "drop", "mean", "median")

# These are set after parsing, so that a flag which was given can be told from one which was not.
_LATE_DEFAULTS = {
    "degree": 3,
    "coef0": 1,
    "nu": 1.5,
    "jobs": 1,
    "kernel": "rbf",
    "gamma": "scale",
    "purpose": "structure",
}
# Shared code reads these for every command, so they are None where a command has no such flag.
_ALWAYS_PRESENT = (
    "model",
    "data",
    "calibrate",
    "metadata",
    "output",
    "scores",
    "loadings",
    "importances",
    "plot",
    "report",
    "checkpoint",
    "scratch",
    "dry_run",
    "memory_limit",
    "worker_memory",
    "worker_cores",
    "components",
    "gamma",
    "tune",
    "gammas",
    "target",
    "purpose",
    "scoring",
    "statistic",
    "kernel",
    "neighbors",
    "landmarks",
)
# Each of these flags has an effect only if another flag has one of certain values.
_ONLY_WITH = {
    "degree": ("kernel", ("poly",)),
    "coef0": ("kernel", ("poly", "sigmoid")),
    "nu": ("kernel", ("matern",)),
    "neighbors": ("kernel", ("diffusion",)),
    "jobs": ("cluster", _QUEUES),
    "walltime": ("cluster", _QUEUES),
    "queue": ("cluster", _QUEUES),
    "account": ("cluster", _QUEUES),
    "interface": ("cluster", _QUEUES),
}
# These flags of a fit have no meaning for the diffusion kernel, which is learned and exact.
_NOT_WITH_DIFFUSION = ("gamma", "gammas", "features", "max_iter", "false_alarm_rate")

_DATA_HELP = "a table or an array, as a path or a URL; or a folder or quoted pattern of its parts"
_OUT_HELP = "a .csv, .parquet, .npy or .zarr path, or a folder/ for Parquet parts"
_STATISTIC_HELP = "what raises an alarm: combined, reconstruction or t2"


def _typed(expected: str, convert: Callable[[str], Any], valid: Callable[[Any], bool]) -> Any:
    """An argparse type that converts a flag's text, and says what is expected if that fails."""

    def parse(text: str) -> Any:
        with suppress(ValueError):
            value = convert(text)
            if valid(value):
                return value
        raise argparse.ArgumentTypeError(f"expected {expected}, got {text!r}")

    return parse


_count = _typed("a positive integer", int, lambda value: value > 0)
_natural = _typed("an integer of at least 0", int, lambda value: value >= 0)
_several = _typed("an integer of at least 2", int, lambda value: value > 1)
_amount = _typed("a number of at least 0", float, lambda value: 0 <= value < float("inf"))
_rate = _typed("a number between 0 and 1", float, lambda value: 0 < value < 1)
_components = _typed(
    "a count, or a fraction between 0 and 1",
    lambda text: int(text) if text.isdecimal() else float(text),
    lambda value: value > 0 and (isinstance(value, int) or value < 1),
)
_gamma = _typed(
    "a positive number, scale or median",
    lambda text: text if text in ("scale", "median") else float(text),
    lambda value: isinstance(value, str) or value > 0,
)
_gammas = _typed(
    "positive numbers",
    lambda text: [float(each) for each in text.split(",")],
    lambda values: min(values) > 0,
)
_separator = _typed(
    "one character, or tab or space",
    lambda text: _SEPARATORS.get(text, text),
    lambda value: len(value) == 1,
)


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _format(text: str) -> str:
    name = "".join(filter(str.isalnum, text.lower()))
    return _FORMAT_ALIASES.get(name, name)


def _counts(text: str) -> list[int]:
    return [_count(part) for part in text.split(",")]


_YES_OR_NO = argparse.BooleanOptionalAction
_TYPE_OF_PLACEHOLDER = {
    "N": _count,
    "T": _amount,
    "R": _rate,
    "SECONDS": _amount,
    "A,B": _names,
    "X,Y": _names,
    "I,J": _counts,
}


def _flag(group: Any, usage: str, help: str, **more: Any) -> None:
    """Add `--name VALUE`, whose placeholder gives its type; or `--name` alone, a switch."""
    names = usage.split()
    options: dict[str, Any]
    if names[-1].startswith("-"):
        options = {"action": "store_true"}
    else:
        placeholder = names.pop()
        options = {"metavar": placeholder, "type": _TYPE_OF_PLACEHOLDER.get(placeholder)}
    options.update(more)
    group.add_argument(*names, help=help, **options)


def _add_fit_outputs(parser: argparse.ArgumentParser) -> None:
    add = partial(_flag, parser)
    add("-o --output MODEL", "the model file to write")
    add("--scores OUT", "also write the scores, as .csv, .parquet, .npy, .zarr or a folder/")
    add("--loadings OUT", "also write each column's correlation with each component")
    add("--importances OUT", "also write how much each component depends on each column")
    add("--plot FILE", "also draw the scores, as .png, .svg or .pdf")
    add("--color C", "colour --plot by this column, which is also fitted unless you --keep it")
    add("--plot-components I,J", "draw these two components, counting from 1 (default: 1,2)")
    add("--weight-column C", "count each row as many times as this column says")
    add("--dry-run", "print the plan, its memory and its time, and stop")
    add("--false-alarm-rate R", "also set an alarm limit, for kpca score")
    add("--statistic S", f"{_STATISTIC_HELP} (default: combined)", choices=_STATISTICS)


def _add_target(group: Any) -> None:
    add = partial(_flag, group)
    add("--target C", "a column of labels or numbers for a linear model to predict from the scores")
    scoring = "accuracy for classes, or r2 for a quantity (default: told from the target's values)"
    add("--scoring S", scoring, choices=("accuracy", "r2"))


def _add_tuning(parser: argparse.ArgumentParser, *, is_optional: bool) -> None:
    group = parser.add_argument_group("tuning")
    add = partial(_flag, group)
    if is_optional:
        add("--tune", "first choose -k and --gamma, as kpca tune does")
    purposes = "structure (default), or picture for two components that keep neighbours together"
    add("--purpose P", purposes, choices=("structure", "picture"))
    _add_target(group)
    add("--gammas G,H", "the values to try (default: 1/8 to 256 times median)", type=_gammas)


def _add_kernel(parser: argparse.ArgumentParser, *, is_tuned: bool = False) -> None:
    group = parser.add_argument_group("kernel")
    add = partial(_flag, group)
    add_exclusive = partial(_flag, group.add_mutually_exclusive_group())
    if not is_tuned:
        count = (
            "the number of components, or a share of the variance such as 0.9 (default: 10, or 100 "
            "for the default detector)"
        )
        add("-k --components --n-components N", count, type=_components)
        neighbors = "how many landmarks a row steps to, in the diffusion kernel (default: 10)"
        add("--neighbors N", neighbors, type=_several)
        add(
            "--gamma G",
            "how narrow the kernel is: a number, scale or median (default: scale)",
            type=_gamma,
        )
    add_exclusive("--kernel K", f"{', '.join(_KERNELS)} (default: rbf)", choices=_KERNELS)
    metrics = "a metric of scipy, such as braycurtis or jaccard, or precomputed"
    add_exclusive("--distance METRIC", f"find principal coordinates instead: {metrics}")
    add("--degree D", "the degree of the poly kernel (default: 3)", type=_amount)
    add("--coef0 C", "the constant term of the poly and sigmoid kernels (default: 1)", type=float)
    add(
        "--nu NU",
        "smoothness of matern: 0.5, 1.5 (default) or 2.5",
        type=float,
        choices=(0.5, 1.5, 2.5),
    )
    add("--standardize", "scale each column to mean 0 and variance 1")
    add("--seed N", "the seed of all random choices (default: 0)", type=_natural, default=0)


def _add_solver(parser: argparse.ArgumentParser) -> None:
    add = partial(_flag, parser.add_argument_group("solver"))
    solvers = "the method, such as exact, block_lanczos, nystrom or fourier (default: auto)"
    add("--solver S", solvers, default="auto")
    add("--tol T", "largest relative eigenvalue error (default: 0 up to 30,000 rows, then 1e-3)")
    add("--score-tol T", "largest relative error of a component's scores")
    add("--variance-tol T", "largest share of the exact components' variance that may be missed")
    add("--whiten", "scale each component's scores to unit variance")
    add(
        "--landmarks N",
        "use nystrom with this many landmarks (its default: 1000); or the diffusion kernel's",
    )
    add("--features N", "use fourier with this many random features (its default: 1000)")
    add("--max-iter N", "the most iterations that a Lanczos solver may take (default: 300)")


def _add_columns(parser: argparse.ArgumentParser) -> None:
    title = "columns (a model remembers how they were chosen and filled)"
    add = partial(_flag, parser.add_argument_group(title))
    add("--columns A,B", "fit only these columns (default: all numeric columns)")
    add("--exclude A,B", "leave these columns out", action="extend")
    add("--id-column C", "copy these ids to the output, and do not fit them", action="append")
    add("--keep A,B", "copy these columns to the output, unfitted", action="extend")
    add("--metadata FILE", "a table, joined on the ids, for --keep, --color and the like to use")
    add("--measured A,B", "fit these columns, although they look like ids", action="extend")
    add("--categorical A,B", "fit these as one 0/1 column for each value", action="extend")
    rules = f"{', '.join(_MISSING_RULES)} (default: error, or the model's fill values)"
    add("--missing RULE", f"what to do about a missing value: {rules}", choices=_MISSING_RULES)
    add("--transpose", "the file has a column for each sample", action=_YES_OR_NO)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    title = "reading files (whatever is not given is guessed)"
    add = partial(_flag, parser.add_argument_group(title))
    add("--format F", ", ".join(_FORMATS), type=_format, choices=_FORMATS)
    add("--na-values X,Y", "more spellings of a missing value, as in --na-values=-200")
    add("--no-markers", "take numbers such as -999 as measurements")
    add("--first-index I", "whether svmlight columns count from 0 or 1", type=int, choices=(0, 1))
    add(
        "--separator CHAR", "what separates the columns: a character, tab or space", type=_separator
    )
    add("--decimal CHAR", "the decimal mark: . or ,", choices=(".", ","))
    marks = ("", ".", ",", "'", " ", "_")
    add("--thousands CHAR", "the thousands separator; '' for none", choices=marks)
    add("--encoding NAME", "the text encoding, such as utf-16-le or shift_jis")
    add("--header", "whether the first row names the columns", action=_YES_OR_NO)
    add("--header-rows N", "how many lines the header has; the first gives the names")
    add("--skip-rows N", "skip this many lines at the top", type=_natural)
    add("--skip-footer N", "skip this many lines at the end", type=_natural)
    add("--key NAME", "which array, sheet or zipped file to read, if the file holds several")
    add("--scratch DIR", "where unpacked data is kept; workers must see it too")


def _add_computing(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where to compute (default: threads of this process)")
    add = partial(_flag, group)
    add_exclusive = partial(_flag, group.add_mutually_exclusive_group())
    add_exclusive("--threads N", "use this many threads (default: one for each core)")
    add_exclusive("--workers N", "start a local cluster of N processes")
    add_exclusive("--scheduler ADDRESS", "use a running dask scheduler")
    add_exclusive(
        "--scheduler-file FILE", "use the running dask scheduler that this file describes"
    )
    add_exclusive("--cluster KIND", f"submit worker jobs to {', '.join(_QUEUES)}", choices=_QUEUES)
    add("--jobs N", "how many jobs --cluster submits, and cancels at the end (default: 1)")
    add("--worker-cores N", "cores for each job or local worker")
    add("--worker-memory SIZE", "memory for each job or local worker, such as 8GB")
    add("--walltime HH:MM:SS", "time limit of each job")
    add("--queue NAME", "queue or partition of the jobs")
    add("--account NAME", "account that the jobs are charged to")
    add("--interface NAME", "network interface for --cluster, such as ib0")
    add("--no-tls", "do not encrypt a cluster that this command starts")
    add("--wait SECONDS", "how long to go without a worker (default: 3600 for --cluster, else 120)")
    add("--device D", "a GPU, such as cuda or cuda:1; --cluster asks for one for each job")
    add("--memory-limit SIZE", "working memory for each process, such as 500MB")


def _add_data_and_computing(parser: argparse.ArgumentParser) -> None:
    _add_columns(parser)
    _add_reading(parser)
    _add_computing(parser)


def _add_checkpoint(parser: argparse.ArgumentParser) -> None:
    _flag(parser, "--checkpoint DIR", "save progress here; the same command resumes")


def _add_new_limit(parser: argparse.ArgumentParser) -> None:
    rate = "the rate for a new limit (default: the model's, or 0.01)"
    _flag(parser, "--false-alarm-rate R", rate)
    statistic = f"{_STATISTIC_HELP} (default: the model's, or combined)"
    _flag(parser, "--statistic S", statistic, choices=_STATISTICS)


def _add_report(parser: argparse.ArgumentParser) -> None:
    _flag(parser, "--report FILE.html", "also write a page with pictures")


def _new_command(commands: Any, usage: str, summary: str) -> argparse.ArgumentParser:
    """Add a command with the flags that all have. `usage` gives its name and its operands."""
    name, _, operands = usage.partition(" ")
    parser = commands.add_parser(name, help=summary)
    parser.description = f"{summary[0].upper()}{summary[1:]}."
    parser.usage = f"kpca {usage} [options]"
    if operands.startswith("MODEL"):
        parser.add_argument("model", metavar="MODEL", help="a file written by kpca fit")
    if "DATA" in operands:
        parser.add_argument("data", metavar="DATA", help=_DATA_HELP)
    _flag(parser, "--json", "print the result as one JSON object")
    _flag(parser, "-q --quiet", "show no progress")
    _flag(parser, "--traceback", "show where an error arose")
    return parser


def _define_fit(commands: Any) -> None:
    summary = "fit a model, and optionally write the scores"
    parser = _new_command(commands, "fit DATA -o MODEL", summary)
    _add_fit_outputs(parser)
    _add_kernel(parser)
    _add_tuning(parser, is_optional=True)
    _add_solver(parser)
    _add_checkpoint(parser)
    _add_data_and_computing(parser)


def _define_transform(commands: Any) -> None:
    parser = _new_command(commands, "transform MODEL DATA -o OUT", "write the scores of rows")
    _flag(parser, "-o --output OUT", _OUT_HELP, required=True)
    _add_checkpoint(parser)
    _add_data_and_computing(parser)


def _define_score(commands: Any) -> None:
    summary = "raise alarms on unusual rows, and say when and why"
    parser = _new_command(commands, "score MODEL DATA -o OUT", summary)
    add = partial(_flag, parser)
    add("-o --output OUT", _OUT_HELP, required=True)
    _add_checkpoint(parser)
    add("--calibrate NORMAL", "set the alarm limit on this file of normal rows")
    add("--top N", "name the N columns most to blame for an alarm")
    add("--plot FILE", "also draw a control chart, with the columns to blame")
    _add_new_limit(parser)
    _add_data_and_computing(parser)


def _define_calibrate(commands: Any) -> None:
    summary = "set a model's alarm limit on normal rows"
    parser = _new_command(commands, "calibrate MODEL DATA -o MODEL", summary)
    output = "the model file to write, which may be the same one"
    _flag(parser, "-o --output MODEL", output, required=True)
    _add_new_limit(parser)
    _add_data_and_computing(parser)


def _define_update(commands: Any) -> None:
    summary = "add rows to a model, without the earlier ones"
    parser = _new_command(commands, "update MODEL DATA", summary)
    add = partial(_flag, parser)
    add_exclusive = partial(_flag, parser.add_mutually_exclusive_group())
    add("-o --output MODEL", "the model file to write (default: replace the old one)")
    add_exclusive("--weight-column C", "the column of the rows' weights (default: the model's)")
    add_exclusive("--no-weights", "count each row once, although the model has weights")
    add("--calibrate NORMAL", "set the alarm limit anew, on this file of normal rows")
    add("--new-axes", "let the columns follow the components, and not stay as they were")
    add("--keep-gamma", "go on even if the new rows would call for another gamma")
    _add_new_limit(parser)
    _add_data_and_computing(parser)


def _define_export(commands: Any) -> None:
    parser = _new_command(commands, "export MODEL -o MODEL.onnx", "write a model as an ONNX file")
    _flag(parser, "-o --output MODEL.onnx", "the file to write", required=True)


def _define_tune(commands: Any) -> None:
    parser = _new_command(commands, "tune DATA", "choose gamma or --neighbors, and the components")
    _flag(parser, "--plot FILE", "also draw the evidence")
    _add_kernel(parser, is_tuned=True)
    _flag(parser, "--landmarks N", "the diffusion kernel's landmarks (default: up to 1000)")
    _add_tuning(parser, is_optional=False)
    _add_data_and_computing(parser)


def _define_compare(commands: Any) -> None:
    parser = _new_command(commands, "compare DATA", "measure time, memory and error of each solver")
    add = partial(_flag, parser)
    add("--solvers A,B", "which to compare, such as lanczos,nystrom:500 (default: all)")
    add("--seeds N", "fit each approximate solver this many times (default: 1)", default=1)
    add("--plot FILE", "also draw error against time, as .png, .svg or .pdf")
    _add_target(parser)
    _add_kernel(parser)
    _add_report(parser)
    _add_data_and_computing(parser)


def _define_info(commands: Any) -> None:
    _new_command(commands, "info MODEL", "describe a model file")


def _define_demo(commands: Any) -> None:
    parser = _new_command(commands, "demo", "unroll a swiss roll, and time three solvers")
    _flag(parser, "--plot FILE", "where to save the picture (default: kpca-demo.png)")
    _add_report(parser)
    _add_computing(parser)


def _check_tuning(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    for name in ("target", "purpose", "gammas"):
        if getattr(args, name) and args.command == "fit" and not args.tune:
            parser.error(f"--{name} has an effect only with --tune")
    if args.scoring and not args.target:
        parser.error("--scoring has an effect only with --target")
    if args.tune and (args.components or args.gamma or args.neighbors):
        parser.error("--tune chooses -k, and --gamma or --neighbors, so leave them out")
    if args.gamma and args.distance:
        parser.error("--distance has no gamma, so leave --gamma out")


def _check_companions(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Refuse a flag that has an effect only with another, if that other is missing."""
    for name, (other, values) in _ONLY_WITH.items():
        if getattr(args, name, None) is not None and getattr(args, other) not in values:
            parser.error(f"--{name} has an effect only with --{other} {'|'.join(values)}")
    for name in ("worker_cores", "worker_memory"):
        if getattr(args, name) and not (args.workers or args.cluster):
            flag = name.replace("_", "-")
            parser.error(f"--{flag} has an effect only with --workers or --cluster")
    if args.command == "fit" and args.statistic and not args.false_alarm_rate:
        parser.error("--statistic has an effect only with --false-alarm-rate")


def _check_diffusion(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if args.kernel != "diffusion":
        if args.command == "tune" and args.landmarks:
            parser.error("--landmarks has an effect here only with --kernel diffusion")
        return
    given = [name for name in _NOT_WITH_DIFFUSION if getattr(args, name, None)]
    if getattr(args, "solver", "auto") != "auto":
        given.append("solver")
    for name in given:
        flag = name.replace("_", "-")
        parser.error(f"--{flag} does not go with --kernel diffusion; leave one of them out")


def parse(words: list[str]) -> argparse.Namespace:
    """The parsed command line, with its defaults. A flag that would have no effect is an error."""
    parser = make_parser()
    blank = argparse.Namespace(words=words, **dict.fromkeys(_ALWAYS_PRESENT))
    args = parser.parse_args(words, blank)
    _check_companions(parser, args)
    _check_tuning(parser, args)
    _check_diffusion(parser, args)

    if args.command == "update":
        args.output = args.output or args.model
    for name, value in _LATE_DEFAULTS.items():
        if hasattr(args, name) and getattr(args, name) is None:
            setattr(args, name, value)
    return args


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="kpca",
        description="Kernel PCA beyond the size of its Gram matrix. To see it work: kpca demo",
        epilog="Exit status: 0 done, 2 bad usage or input, 1 any other failure.",
    )
    parser.add_argument("--version", action="version", version=f"kpca {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _define_fit(commands)
    _define_transform(commands)
    _define_score(commands)
    _define_calibrate(commands)
    _define_update(commands)
    _define_export(commands)
    _define_tune(commands)
    _define_compare(commands)
    _define_info(commands)
    _define_demo(commands)
    return parser
