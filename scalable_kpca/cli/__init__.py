"""The `kpca` command. Nothing numerical is imported until the arguments are known to be good."""

import gc
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence

from ..errors import InputError, MissingExtraError
from .arguments import make_parser
from .printing import note

_USER_MISTAKES = (
    InputError,
    MissingExtraError,
    FileNotFoundError,
    IsADirectoryError,
    PermissionError,
)


class _Terminated(KeyboardInterrupt):
    """Unwinds like Ctrl-C, so that clusters are shut down and drafts are removed."""


def _terminate(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a second signal must not cut the clean-up short
    raise _Terminated


def _command(name: str) -> Callable[[Namespace], None]:
    # Searching the libraries for garbage, as they load and again at exit, takes half a second.
    gc.disable()
    from .applying import run_score, run_transform
    from .fit import run_fit, run_info

    commands = [run_fit, run_transform, run_score, run_info]
    if name in ("compare", "demo"):  # these load more of scikit-learn
        from .comparing import run_compare, run_demo

        commands += [run_compare, run_demo]
    gc.freeze()
    gc.enable()
    return next(command for command in commands if command.__name__ == f"run_{name}")


def main(argv: Sequence[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"warning: {message}")
            _command(args.command)(args)
    except KeyboardInterrupt as stop:
        note("Stopped.")
        return 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)
    except BrokenPipeError:
        sys.stdout = None  # whoever read our output has gone; do not flush to them again
        return 1
    except Exception as error:
        if args.traceback:
            raise
        expected = isinstance(error, (*_USER_MISTAKES, OSError))
        note(
            f"error: {error}"
            if expected
            else f"error: {error!r}. Run with --traceback to see where."
        )
        return 2 if isinstance(error, _USER_MISTAKES) else 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0
