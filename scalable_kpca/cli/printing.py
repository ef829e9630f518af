"""Results go to standard output; everything else goes to standard error."""

import json
import logging
import re
import sys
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
    r"\bRaise n_features\b": "Raise --features",
    r"\bn_components[= ]": "-k ",
    r"\b(score|variance)_tol=": r"--\1-tol ",
    r"\bWith tol=": "With --tol ",
    r"\bmax_iter\b": "--max-iter",
}


def as_flags(text: str) -> str:
    for parameter, flag in _FLAGS.items():
        text = re.sub(parameter, flag, text)
    return text


def note(text: str) -> None:
    print(without_secrets(text), file=sys.stderr, flush=True)


def in_own_words(problem: object) -> str:
    """Other kinds of message may quote a name of the user's, which must stay as it is."""
    names_parameters = isinstance(problem, SettingError | AccuracyWarning | KernelWarning)
    return as_flags(str(problem)) if names_parameters else str(problem)


class InOwnWords(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        return as_flags(text) if record.name.endswith(".advice") else text


def _readable(value: Any) -> str:
    if isinstance(value, list):
        more = f" ... ({len(value):,} in all)" if len(value) > 12 else ""
        separator = "; " if value and isinstance(value[0], list) else ", "
        return separator.join(map(_readable, value[:12])) + more
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def show(result: dict[str, Any] | str, as_json: bool) -> None:
    if isinstance(result, str) or as_json:
        print(json.dumps(result, allow_nan=False) if as_json else result, flush=True)
        return
    for line in _lines(result):
        print(line, flush=True)


def _lines(result: dict[str, Any]) -> list[str]:
    """Names and values in two columns. A table within the table is indented under its name."""
    shown = {name.replace("_", " "): value for name, value in result.items() if value is not None}
    width = max(map(len, shown), default=0)
    lines = []
    for name, value in shown.items():
        if isinstance(value, dict):
            lines += [name, *(f"  {line}" for line in _lines(value))]
        else:
            lines.append(f"{name:{width}}  {_readable(value)}")
    return lines
