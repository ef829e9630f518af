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
from .printing import FlagFormatter, message_of, note, show
from .signals import stopping_cleanly

# A command is the function run_NAME of its module in `commands`.
_MODULE_OF_COMMAND = {
    "fit": "fit",
    "info": "fit",
    "transform": "applying",
    "score": "monitoring",
    "calibrate": "monitoring",
    "update": "maintaining",
    "export": "maintaining",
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
_EXIT_DONE = 0
_EXIT_FAILURE = 1
_EXIT_USER_MISTAKE = 2
# As in a shell, a stop by a signal gives this status plus the signal's number.
_EXIT_SIGNAL_BASE = 128


def _run(args: Namespace) -> None:
    # Searching the libraries for garbage, as they load and again at exit, takes half a second.
    gc.disable()
    module = import_module(f".commands.{_MODULE_OF_COMMAND[args.command]}", __name__)
    gc.freeze()
    gc.enable()
    from .invocation import running

    run_command = getattr(module, f"run_{args.command}")
    with running(args) as invocation:
        result = run_command(invocation)
    show(result, args.json)
    if invocation.next_step:
        note(invocation.next_step)


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(sys.argv[1:] if argv is None else list(argv))
    logger = logging.getLogger("scalable_kpca")
    handler = logging.StreamHandler()
    handler.setFormatter(FlagFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with stopping_cleanly(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"warning: {message_of(message)}")
            _run(args)
    except KeyboardInterrupt as stop:
        note("Stopped.")
        return _EXIT_SIGNAL_BASE + getattr(stop, "number", signal.SIGINT)
    except BrokenPipeError:
        # Whoever read our output has gone, so Python must not flush to them at exit.
        sys.stdout = None
        return _EXIT_FAILURE
    except Exception as error:
        if args.traceback:
            raise
        is_mistake = isinstance(error, _USER_MISTAKES)
        if is_mistake or isinstance(error, OSError):
            note(f"error: {message_of(error)}")
        else:
            note(f"error: {error!r}. Run with --traceback to see where.")
        return _EXIT_USER_MISTAKE if is_mistake else _EXIT_FAILURE
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
    return _EXIT_DONE
