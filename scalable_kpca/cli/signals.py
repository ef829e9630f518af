"""Stopping cleanly: on a batch system's signals, or for a reason that another thread has found."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Slurm and SGE warn of the end with USR1, and LSF with USR2.
_STOPPING = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_reasons: list[Exception] = []


class Stopped(KeyboardInterrupt):
    """Unwinds like Ctrl-C, so that nothing on the way up mistakes it for an error to retry."""

    def __init__(self, number: int) -> None:
        self.number = number


def stop_for(reason: Exception) -> None:
    """From any thread, end the command with this error."""
    # Under any other handler the command is already ending, or has ended.
    if signal.getsignal(signal.SIGTERM) is _stop:
        _reasons.append(reason)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _stop(number: int, frame: object) -> None:
    # A second signal must not cut the clean-up short.
    for each in _STOPPING:
        signal.signal(each, signal.SIG_IGN)
    raise Stopped(number)


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    previous = {number: signal.signal(number, _stop) for number in _STOPPING}
    try:
        yield
    except Stopped:
        if _reasons:
            raise _reasons[0] from None
        raise
    finally:
        _reasons.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)
