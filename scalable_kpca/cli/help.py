"""Each command's `--help`, with examples and the usual flags, and `--help-all` with every flag."""

import argparse
from functools import partial
from typing import Any, NamedTuple, NoReturn

from ..storage.redaction import without_secrets

# Every short help shows those of these flags that its command has.
_ALWAYS_SHOWN = ("--help", "--help-all", "--version", "--output", "--json", "--plot", "--report")
_ROW_FLAGS = "--id-column --keep --missing"
_KERNEL_FLAGS = "--components --gamma --kernel --distance --standardize"
_LIMIT_FLAGS = "--false-alarm-rate --statistic --calibrate"


class _Help(NamedTuple):
    examples: list[str]
    usual_flags: str = ""


_HELP_OF_COMMAND = {
    "kpca": _Help(
        [
            "demo",
            "fit data.csv -o model.kpca --standardize --plot scores.png",
            "transform model.kpca new.csv -o scores.csv",
            "fit --help",
        ]
    ),
    "fit": _Help(
        [
            "fit data.csv -o model.kpca --standardize --scores scores.csv",
            "fit data.csv -o model.kpca --keep kind --plot map.png --color kind",
            "fit cells.h5ad -o model.kpca --kernel diffusion -k 2 --plot map.png",
            "fit counts.csv -o model.kpca --distance braycurtis --scores axes.csv",
            "fit normal.csv -o monitor.kpca --standardize --false-alarm-rate 0.01",
            "fit parts/ -o model.kpca --workers 4 --memory-limit 2GB --checkpoint progress/",
        ],
        f"--scores --color --false-alarm-rate --dry-run --checkpoint {_KERNEL_FLAGS} --tune "
        f"--exclude {_ROW_FLAGS} --workers",
    ),
    "transform": _Help(
        [
            "transform model.kpca new.csv -o scores.csv --id-column sample",
            "transform model.kpca parts/ -o scores/ --workers 4",
        ],
        f"--checkpoint {_ROW_FLAGS} --workers",
    ),
    "score": _Help(
        [
            "score monitor.kpca today.csv -o alarms.csv --plot chart.png",
            "score model.kpca today.csv -o alarms.csv --calibrate unseen.csv --top 3",
        ],
        f"--top {_LIMIT_FLAGS} {_ROW_FLAGS}",
    ),
    "calibrate": _Help(
        ["calibrate model.kpca unseen.csv -o monitor.kpca --false-alarm-rate 0.001"],
        f"{_LIMIT_FLAGS} --missing",
    ),
    "update": _Help(
        ["update model.kpca today.csv", "update monitor.kpca today.csv --calibrate unseen.csv"],
        f"--new-axes --keep-gamma --weight-column {_LIMIT_FLAGS} --missing",
    ),
    "export": _Help(["export model.kpca -o model.onnx"]),
    "tune": _Help(
        [
            "tune data.csv --standardize --plot evidence.png",
            "tune data.csv --standardize --target price",
        ],
        f"{_KERNEL_FLAGS} --purpose --target --exclude {_ROW_FLAGS}",
    ),
    "compare": _Help(
        [
            "compare data.csv --standardize --report report.html",
            "compare data.csv --solvers nystrom:300,fourier:300 --target kind",
        ],
        f"--solvers --seeds --target {_KERNEL_FLAGS} --exclude {_ROW_FLAGS}",
    ),
    "info": _Help(["info model.kpca", "info model.kpca --json"]),
    "demo": _Help(["demo", "demo --report report.html"]),
}


class _ShortFormatter(argparse.HelpFormatter):
    """Leaves out every flag but those that are `shown`."""

    def __init__(self, shown: set[str], prog: str) -> None:
        super().__init__(prog)
        self.shown = shown

    def add_argument(self, action: argparse.Action) -> None:
        is_operand = not action.option_strings
        if is_operand or self.shown.intersection(action.option_strings):
            super().add_argument(action)


class _ShowHelp(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        examples, usual_flags = _HELP_OF_COMMAND[parser.prog.split()[-1]]
        if flag != "--help-all":
            shown = {*_ALWAYS_SHOWN, *usual_flags.split()}
            parser.formatter_class = partial(_ShortFormatter, shown)
        print("examples:", *(f"  kpca {example}" for example in examples), "", sep="\n")
        parser.print_help()
        parser.exit()


class Parser(argparse.ArgumentParser):
    """The parser of the program, and of each command."""

    def __init__(self, **options: Any) -> None:
        super().__init__(add_help=False, allow_abbrev=False, **options)
        add_help = partial(self.add_argument, action=_ShowHelp, nargs=0, default=argparse.SUPPRESS)
        add_help("-h", "--help", help="show examples and the usual flags")
        add_help("--help-all", help="show every flag")

    def error(self, message: str) -> NoReturn:
        super().error(without_secrets(message))
