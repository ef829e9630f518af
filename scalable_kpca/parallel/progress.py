"""Progress on standard error: a bar on a terminal, plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 15
_SHORTEST_LOGGED_SECONDS = 1
_TELLING_SECONDS = 0.3  # of a pass, before its pace says anything
_LONG_SECONDS = 10

ADVICE = logging.getLogger("scalable_kpca.advice")  # whose messages name parameters


def announce(text: str, shown: bool) -> None:
    # Python prints a warning of a logger that nobody has set up, and drops its information.
    logging.getLogger("scalable_kpca").log(logging.WARNING if shown else logging.INFO, text)


def _log_lines(label: str, total: int) -> Callable[[], None]:
    started = written = time.monotonic()
    done = 0

    def advance() -> None:
        nonlocal done, written
        done = done + 1
        now = time.monotonic()
        if done == total and now - started >= _SHORTEST_LOGGED_SECONDS:
            print(f"{label}: done in {now - started:.1f} s", file=sys.stderr, flush=True)
        elif done < total and now - written > _SECONDS_BETWEEN_LINES:
            written = now
            left = tqdm.format_interval((now - started) * (total - done) / done)
            print(f"{label}: {done / total:.0%}, {left} left", file=sys.stderr, flush=True)

    return advance


def is_watched() -> bool:
    return bool(sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules


@dataclass
class Wait:
    """How long a user is kept waiting. It only decides what is shown, never what is computed."""

    started: float = field(default_factory=time.monotonic)
    is_long: bool = False
    advice: str = ""  # given once, when the wait proves long

    def expect(self, seconds_left: float) -> None:
        self.is_long |= time.monotonic() - self.started + seconds_left > _LONG_SECONDS
        if self.is_long and self.advice:
            ADVICE.warning(self.advice)
            self.advice = ""


@contextmanager
def progress(
    label: str, total: int, verbose: bool, wait: Wait | None
) -> Iterator[Callable[[], object]]:
    """Yield a function to call after each of `total` steps.

    Unless `verbose`, there is a bar only where someone watches, once the `wait` proves long.
    """
    if not (wait and total):
        yield lambda: None
        return
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"
    started = time.monotonic()
    done = 0
    show = None

    def advance() -> None:
        nonlocal done, show
        done = done + 1
        spent = time.monotonic() - started
        if spent > _TELLING_SECONDS:
            wait.expect(spent * (total - done) / done)
        if not show and spent > _TELLING_SECONDS and (verbose or wait.is_long) and is_watched():
            bar = tqdm(
                desc=label or "working",
                total=total,
                initial=done - 1,
                bar_format=layout,
                leave=False,
            )
            show = bars.enter_context(bar).update
        if show:
            show()

    if verbose and not is_watched():
        show = _log_lines(label, total)
    with ExitStack() as bars:
        yield advance
