"""The command line's grammar and help."""

import argparse
from collections.abc import Callable
from typing import Any

from .. import __version__

_KERNELS = ("rbf", "laplacian", "matern", "poly", "sigmoid", "cosine", "linear", "chi2", "tanimoto")
_QUEUES = ("slurm", "pbs", "sge", "lsf", "htcondor")
# Set after parsing, so that a flag which was given can be told from one which was not.
_DEFAULTS = {"degree": 3, "coef0": 1, "nu": 1.5, "jobs": 1}
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "space": " "}
_FORMATS = ("csv", "parquet", "xlsx", "npy", "npz", "zarr", "hdf5", "svmlight", "mtx", "arff")
_SPELLINGS = {
    "tsv": "csv",
    "text": "csv",
    "h5": "hdf5",
    "libsvm": "svmlight",
    "matrixmarket": "mtx",
}
_DATA = "a table or an array; or a folder or quoted pattern of Parquet or CSV parts"
_OUT = "a .npy, .parquet, .csv or .zarr path, or a folder/ for Parquet parts"


def _typed(expected: str, convert: Callable[[str], Any], valid: Callable[[Any], bool]) -> Any:
    def parse(text: str) -> Any:
        try:
            if valid(value := convert(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, got {text!r}")

    return parse


_count = _typed("a positive integer", int, lambda value: value > 0)
_natural = _typed("an integer of at least 0", int, lambda value: value >= 0)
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
    "positive numbers", lambda text: [*map(float, text.split(","))], lambda values: min(values) > 0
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
    return _SPELLINGS.get(name, name)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="MODEL", help="the model file to write")
    add("--scores", metavar="OUT", help=f"also write the scores, to {_OUT}")
    add(
        "--loadings", metavar="OUT", help="also write each column's correlation with each component"
    )
    add("--plot", metavar="FILE", help="also draw the scores, as .png, .svg or .pdf")
    add(
        "--color",
        metavar="C",
        help="the column that colours --plot; a feature unless you --keep it",
    )
    add("--weight-column", metavar="C", help="counts each row so many times")
    add(
        "--dry-run", action="store_true", help="print the solver, memory, passes and time, and stop"
    )
    add(
        "--false-alarm-rate",
        type=_rate,
        metavar="R",
        help="hold rows out to set an alarm limit for kpca score",
    )


def _add_size_and_width(add: Callable[..., Any]) -> None:
    add(
        "-k",
        "--components",
        "--n-components",
        type=_components,
        default=10,
        metavar="N",
        help="how many, or a fraction of the variance such as 0.9 (default: 10)",
    )
    add(
        "--gamma",
        type=_gamma,
        default="scale",
        metavar="G",
        help="a number, scale or median (default: scale)",
    )


def _add_kernel(parser: argparse.ArgumentParser, *, is_tuned: bool = False) -> None:
    add = parser.add_argument_group("kernel").add_argument
    if is_tuned:
        parser.set_defaults(components=None, gamma=None)
        add(
            "--gammas", type=_gammas, metavar="G,H", help="(default: 1/8 to 256 times the median's)"
        )
    else:
        _add_size_and_width(add)
    add(
        "--kernel",
        choices=_KERNELS,
        default="rbf",
        metavar="K",
        help=f"{', '.join(_KERNELS)} (default: rbf)",
    )
    add("--degree", type=_amount, metavar="D", help="of poly (default: 3)")
    add("--coef0", type=float, metavar="C", help="of poly and sigmoid (default: 1)")
    add("--nu", type=float, choices=(0.5, 1.5, 2.5), help="of matern (default: 1.5)")
    add("--standardize", action="store_true", help="scale each column to mean 0 and variance 1")
    add("--seed", type=_natural, default=0, metavar="N", help="(default: 0)")


def _add_solver(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("solver").add_argument
    add(
        "--solver",
        default="auto",
        metavar="S",
        help="such as exact, block_lanczos, nystrom or fourier (default: auto)",
    )
    add(
        "--tol",
        type=_amount,
        metavar="T",
        help="largest relative eigenvalue error (default: exact up to 30,000 rows, then 1e-3)",
    )
    add(
        "--score-tol",
        type=_amount,
        metavar="T",
        help="largest relative error of a component's scores",
    )
    add(
        "--variance-tol",
        type=_amount,
        metavar="T",
        help="largest share of the components' variance to miss; quick for many components",
    )
    add("--whiten", action="store_true", help="scale each component's scores to unit variance")
    add("--landmarks", type=_count, metavar="N", help="of nystrom (default: 1000)")
    add("--features", type=_count, metavar="N", help="random ones, of fourier (default: 1000)")
    add("--max-iter", type=_count, metavar="N", help="of the Lanczos solvers (default: 300)")


def _add_columns(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "columns (a model repeats whatever shaped its features)"
    ).add_argument
    names: dict[str, Any] = {"type": _names, "action": "extend", "metavar": "A,B"}
    add("--columns", type=_names, metavar="A,B", help="the features (default: all numeric columns)")
    add("--exclude", **names, help="no features")
    add("--id-column", action="append", metavar="C", help="no feature, but copied to the output")
    add("--keep", **names, help="the same, for labels of any type")
    add("--measured", **names, help="features, although they look like row numbers or ids")
    add("--categorical", **names, help="features with a column of 0 and 1 for each level")
    add(
        "--missing",
        choices=("error", "drop", "mean", "median"),
        help="what a missing value gives (default: error, or the model's fill values)",
    )
    add(
        "--transpose",
        action=argparse.BooleanOptionalAction,
        help="the file has a column for each sample",
    )


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading files (whatever is not given is guessed)").add_argument
    add("--format", type=_format, choices=_FORMATS, metavar="F", help=", ".join(_FORMATS))
    add(
        "--na-values",
        type=_names,
        default=(),
        metavar="X,Y",
        help="more spellings of a missing value, as in --na-values=-200",
    )
    add("--no-markers", action="store_true", help="numbers such as -999 are measurements")
    add("--first-index", type=int, choices=(0, 1), help="of the columns in an svmlight file")
    add("--separator", type=_separator, metavar="CHAR", help="a character, or tab or space")
    add("--decimal", choices=(".", ","), metavar="CHAR", help="the decimal mark: . or ,")
    add(
        "--thousands",
        choices=("", ".", ",", " ", "'", "_"),
        metavar="CHAR",
        help="the thousands separator; '' for none",
    )
    add("--encoding", metavar="NAME", help="such as utf-16-le or shift_jis")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns",
    )
    add("--header-rows", type=_count, metavar="N", help="lines of header; the first has the names")
    add("--skip-rows", type=_natural, metavar="N", help="lines to pass over at the top")
    add("--skip-footer", type=_natural, metavar="N", help="lines to pass over at the end")
    add("--key", metavar="NAME", help="the array of an .npz, HDF5 or zarr file; a workbook's sheet")
    add("--scratch", metavar="DIR", help="where unpacked data is kept; workers must see it too")


def _add_computing(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where to compute (default: threads of this process)")
    add, where = group.add_argument, group.add_mutually_exclusive_group().add_argument
    where("--threads", type=_count, metavar="N", help="(default: every core)")
    where("--workers", type=_count, metavar="N", help="start a local cluster of N processes")
    where("--scheduler", metavar="ADDRESS", help="use a running dask scheduler")
    where("--scheduler-file", metavar="FILE", help="the same, by its scheduler file")
    where(
        "--cluster",
        choices=_QUEUES,
        help="submit worker jobs, and cancel them at the end",
    )
    add("--jobs", type=_count, metavar="N", help="jobs for --cluster (default: 1)")
    add("--worker-cores", type=_count, metavar="N", help="cores for each job or local worker")
    add("--worker-memory", metavar="SIZE", help="memory for each job or local worker, such as 8GB")
    add("--walltime", metavar="HH:MM:SS", help="time limit of each job")
    add("--queue", metavar="NAME", help="queue or partition of the jobs")
    add("--account", metavar="NAME", help="account that the jobs are charged to")
    add("--interface", metavar="NAME", help="network interface for --cluster, such as ib0")
    add("--no-tls", action="store_true", help="do not encrypt a cluster that this command starts")
    add(
        "--wait",
        type=_amount,
        metavar="SECONDS",
        help="how long to go without any worker (default: 3600 for --cluster, else 120)",
    )
    add("--device", metavar="D", help="a GPU, such as cuda or cuda:1; --cluster asks for one a job")
    add("--memory-limit", metavar="SIZE", help="working memory for each process, such as 500MB")


_ONLY_WITH = {
    "degree": ("kernel", ("poly",)),
    "coef0": ("kernel", ("poly", "sigmoid")),
    "nu": ("kernel", ("matern",)),
    **dict.fromkeys(("jobs", "walltime", "queue", "account", "interface"), ("cluster", _QUEUES)),
}


def parse(words: list[str]) -> argparse.Namespace:
    """With no flag that would have no effect."""
    parser = make_parser()
    args = parser.parse_args(words, argparse.Namespace(words=words))
    for name, (other, values) in _ONLY_WITH.items():
        if getattr(args, name, None) is not None and getattr(args, other) not in values:
            parser.error(f"--{name} has an effect only with --{other} {'|'.join(values)}")
    for name in ("worker_cores", "worker_memory"):
        if getattr(args, name, None) and not (args.workers or args.cluster):
            flag = name.replace("_", "-")
            parser.error(f"--{flag} has an effect only with --workers or --cluster")
    for name, value in _DEFAULTS.items():
        if getattr(args, name, value) is None:
            setattr(args, name, value)
    return args


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kpca",
        description="Kernel PCA beyond the size of its Gram matrix. To see it work: kpca demo",
        epilog="Exit status: 0 done, 2 bad usage or input, 1 any other failure.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"kpca {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, usage: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}.",
            usage=f"kpca {name} {usage}[options]",
            allow_abbrev=False,
        )
        if usage.startswith("MODEL"):
            sub.add_argument("model", metavar="MODEL", help="a file written by kpca fit")
        if "DATA" in usage:
            sub.add_argument("data", metavar="DATA", help=_DATA)
        sub.add_argument("--json", action="store_true", help="print the result as one JSON object")
        sub.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        sub.add_argument("--traceback", action="store_true", help="show where an error arose")
        return sub

    fit = command("fit", "fit a model, and optionally write the scores", "DATA -o MODEL ")
    _add_fit(fit)
    _add_kernel(fit)
    _add_solver(fit)

    transform = command("transform", "write the scores of rows", "MODEL DATA -o OUT ")
    score = command("score", "write how novel each row is, and alarms", "MODEL DATA -o OUT ")
    for sub in (transform, score):
        sub.add_argument("-o", "--output", required=True, metavar="OUT", help=_OUT)
    for sub in (fit, transform, score):
        sub.add_argument(
            "--checkpoint", metavar="DIR", help="save progress here; the same command then resumes"
        )
    score.add_argument(
        "--calibrate", metavar="NORMAL", help="set the alarm limit on this file of normal rows"
    )
    score.add_argument(
        "--top", type=_count, metavar="N", help="name the N columns most to blame for an alarm"
    )
    score.add_argument("--plot", metavar="FILE", help="also draw a control chart")
    calibrate = command(
        "calibrate", "set a model's alarm limit on normal rows", "MODEL DATA -o MODEL "
    )
    calibrate.add_argument(
        "-o", "--output", required=True, metavar="MODEL", help="may be the same file"
    )
    for sub in (score, calibrate):
        sub.add_argument(
            "--false-alarm-rate",
            type=_rate,
            metavar="R",
            help="of a new limit (default: the model's, or 0.01)",
        )

    tune = command("tune", "choose gamma and the number of components, without labels", "DATA ")
    tune.add_argument("--plot", metavar="FILE", help="also draw the evidence")
    _add_kernel(tune, is_tuned=True)

    compare = command("compare", "measure time, memory and error of each solver", "DATA ")
    compare.add_argument(
        "--solvers",
        type=_names,
        metavar="A,B",
        help="such as block_lanczos,nystrom:500 (default: each, at a few sizes)",
    )
    compare.add_argument(
        "--seeds",
        type=_count,
        default=1,
        metavar="N",
        help="fits of each random solver (default: 1)",
    )
    _add_kernel(compare)
    command("info", "describe a model file", "MODEL ")
    demo = command("demo", "see why kernel PCA, and what each solver costs", "")
    demo.add_argument("--plot", metavar="FILE", help="for the picture (default: kpca-demo.png)")
    for sub in (compare, demo):
        sub.add_argument("--report", metavar="FILE.html", help="also write a page with pictures")
    for sub in (fit, transform, score, calibrate, tune, compare):
        _add_columns(sub)
        _add_reading(sub)
    for sub in (fit, transform, score, calibrate, tune, compare, demo):
        _add_computing(sub)
    return parser
