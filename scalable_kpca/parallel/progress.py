"""Progress on standard error: a bar on a terminal, plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from tqdm import tqdm

# A log gets a line about a running pass no more often than this.
SECONDS_BETWEEN_LINES = 15
_SHORTEST_LOGGED_SECONDS = 1
# A pass must run this long before its pace says anything.
WARM_UP_SECONDS = 0.3
# A longer wait gets a bar and advice unasked.
LONG_WAIT_SECONDS = 10

_BAR_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"

# The messages of this logger name parameters, which the command rewords as flags.
ADVICE = logging.getLogger("scalable_kpca.advice")


def announce(text: str, shown: bool) -> None:
    # Python prints a warning of a logger that nobody has set up, and drops its information.
    logging.getLogger("scalable_kpca").log(logging.WARNING if shown else logging.INFO, text)


def _log_lines(label: str, total: int) -> Callable[[], None]:
    """A function to call after each step, which now and then writes a line."""
    started = time.monotonic()
    written = started
    done = 0

    def advance() -> None:
        nonlocal done, written
        done += 1
        now = time.monotonic()
        if done == total and now - started >= _SHORTEST_LOGGED_SECONDS:
            print(f"{label}: done in {now - started:.1f} s", file=sys.stderr, flush=True)
        elif done < total and now - written > SECONDS_BETWEEN_LINES:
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
    # The advice is given once, when the wait proves long.
    advice: str = ""

    def expect(self, seconds_left: float) -> None:
        if time.monotonic() - self.started + seconds_left > LONG_WAIT_SECONDS:
            self.is_long = True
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
    if wait is None or total == 0:
        yield lambda: None
        return

    started = time.monotonic()
    done = 0
    open_bars = ExitStack()
    show = _log_lines(label, total) if verbose and not is_watched() else None

    def open_bar() -> Callable[[], None]:
        bar = tqdm(
            desc=label or "working",
            total=total,
            initial=done - 1,
            bar_format=_BAR_LAYOUT,
            leave=False,
        )
        return open_bars.enter_context(bar).update

    def advance() -> None:
        nonlocal done, show
        done += 1
        spent = time.monotonic() - started
        if spent > WARM_UP_SECONDS:
            wait.expect(spent * (total - done) / done)
            if show is None and (verbose or wait.is_long) and is_watched():
                show = open_bar()
        if show is not None:
            show()

    with open_bars:
        yield advance
