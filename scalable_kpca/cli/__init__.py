"""The `kpca` command. Nothing numerical is imported until the arguments are known to be good."""

import gc
import logging
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from ..errors import InputError, MissingExtraError
from .arguments import parse
from .printing import InOwnWords, in_own_words, note, show
from .signals import stopping_cleanly

_MODULES = {
    **dict.fromkeys(("fit", "info"), "fit"),
    **dict.fromkeys(("transform", "score", "calibrate"), "applying"),
    **dict.fromkeys(("update", "export"), "maintaining"),
    "tune": "tuning",
    "compare": "comparing",
    "demo": "demo",
}
_USER_MISTAKES = (
    InputError,
    MissingExtraError,
    FileNotFoundError,
    IsADirectoryError,
    PermissionError,
)


def _run(args: Namespace) -> None:
    # Searching the libraries for garbage, as they load and again at exit, takes half a second.
    gc.disable()
    module = import_module(f".commands.{_MODULES[args.command]}", __name__)
    gc.freeze()
    gc.enable()
    with import_module(".job", __name__).running(args) as job:
        result = getattr(module, f"run_{args.command}")(job)
    show(result, args.json)
    if job.next_step:
        note(job.next_step)


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(sys.argv[1:] if argv is None else list(argv))
    logger = logging.getLogger("scalable_kpca")
    handler = logging.StreamHandler()
    handler.setFormatter(InOwnWords())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with stopping_cleanly(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"warning: {in_own_words(message)}")
            _run(args)
    except KeyboardInterrupt as stop:
        note("Stopped.")
        return 128 + getattr(stop, "number", signal.SIGINT)
    except BrokenPipeError:
        sys.stdout = None  # whoever read our output has gone; do not flush to them again
        return 1
    except Exception as error:
        if args.traceback:
            raise
        expected = isinstance(error, (*_USER_MISTAKES, OSError))
        note(
            f"error: {in_own_words(error)}"
            if expected
            else f"error: {error!r}. Run with --traceback to see where."
        )
        return 2 if isinstance(error, _USER_MISTAKES) else 1
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
    return 0
