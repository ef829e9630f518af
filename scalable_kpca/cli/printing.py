"""Results go to standard output; everything else goes to standard error."""

import json
import logging
import re
import sys
from argparse import Namespace
from collections.abc import Collection
from typing import Any

from ..errors import AccuracyWarning, KernelWarning, SettingError
from ..storage.redaction import without_secrets

# The library's messages name its parameters. On the command line those are flags.
_FLAGS = {
    r"solver=Nystrom\((\d+)\)": r"--solver nystrom --landmarks \1",
    r"solver=RandomFourier\((\d+)\)": r"--solver fourier --features \1",
    r"\b(solver|gamma)='(\w+)'": r"--\1 \2",
    r"on purpose with \w*gamma=\S+": "on purpose with --keep-gamma.",
    r"\bTry gamma=": "Try --gamma ",
    r"\bstandardize=True": "--standardize",
    r"\bmemory_limit\b": "--memory-limit",
    r"\bn_landmarks\b": "--landmarks",
    r"\bn_neighbors\b": "--neighbors",
    r"\bRaise n_features\b": "Raise --features",
    r"\bn_components[= ]": "-k ",
    r"\b(score|variance)_tol=": r"--\1-tol ",
    r"\bWith tol=": "With --tol ",
    r"\bmax_iter\b": "--max-iter",
}
_MOST_LISTED = 12


def as_flags(text: str) -> str:
    for parameter, flag in _FLAGS.items():
        text = re.sub(parameter, flag, text)
    return text


def note(text: str) -> None:
    print(without_secrets(text), file=sys.stderr, flush=True)


def message_of(problem: object) -> str:
    """The message of an error or a warning, with flags in the place of any parameters."""
    if isinstance(problem, SettingError | AccuracyWarning | KernelWarning):
        return as_flags(str(problem))
    # Other kinds of message may quote a name of the user's, which must stay as it is.
    return str(problem)


class FlagFormatter(logging.Formatter):
    """Rewords the library's advice with flags in the place of parameters."""

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        return as_flags(text) if record.name.endswith(".advice") else text


def aligned(table: list[list[str]], right: Collection[str] = ()) -> list[str]:
    """The lines of a table whose first row is its header. The columns in `right` are numbers."""
    columns = []
    for cells in zip(*table, strict=True):
        width = max(map(len, cells))
        pad = str.rjust if cells[0] in right else str.ljust
        columns.append([pad(cell, width) for cell in cells])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def outputs_of(args: Namespace) -> list[str]:
    """The files that a command line asks for."""
    named = (args.output, args.scores, args.loadings, args.importances, args.plot, args.report)
    return [name for name in named if name]


def files_line(names: list[str]) -> str:
    *others, last = map(without_secrets, names)
    return f"Wrote {', '.join(others)} and {last}." if others else f"Wrote {last}."


def outputs_line(args: Namespace) -> str:
    return files_line(outputs_of(args))


def _readable_list(values: list[Any]) -> str:
    is_nested = len(values) > 0 and isinstance(values[0], list)
    separator = "; " if is_nested else ", "
    text = separator.join(_readable(value) for value in values[:_MOST_LISTED])
    if len(values) > _MOST_LISTED:
        text += f" ... ({len(values):,} in all)"
    return text


def _readable(value: Any) -> str:
    if isinstance(value, list):
        return _readable_list(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value)


def show(result: dict[str, Any] | str, as_json: bool) -> None:
    if as_json:
        lines = [json.dumps(result, allow_nan=False)]
    elif isinstance(result, str):
        lines = [result]
    else:
        lines = _lines(result)
    for line in lines:
        print(line, flush=True)


def _lines(result: dict[str, Any]) -> list[str]:
    """Names and values in two columns. A table within the table is indented under its name."""
    shown = {name.replace("_", " "): value for name, value in result.items() if value is not None}
    width = max(map(len, shown), default=0)
    lines = []
    for name, value in shown.items():
        if isinstance(value, dict):
            lines.append(name)
            lines.extend(f"  {line}" for line in _lines(value))
        else:
            lines.append(f"{name:{width}}  {_readable(value)}")
    return lines
