"""Progress on standard error: a bar on a terminal, plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 15
_SHORTEST_LOGGED_SECONDS = 1


def announce(text: str, shown: bool) -> None:
    # Python prints a warning of a logger that nobody has set up, and drops its information.
    logging.getLogger("scalable_kpca").log(logging.WARNING if shown else logging.INFO, text)


def _log_lines(label: str, total: int) -> Callable[[], None]:
    started = written = time.monotonic()
    done = 0

    def advance() -> None:
        nonlocal done, written
        done, now = done + 1, time.monotonic()
        if done == total and now - started >= _SHORTEST_LOGGED_SECONDS:
            print(f"{label}: done in {now - started:.1f} s", file=sys.stderr, flush=True)
        elif done < total and now - written > _SECONDS_BETWEEN_LINES:
            written = now
            left = tqdm.format_interval((now - started) * (total - done) / done)
            print(f"{label}: {done / total:.0%}, {left} left", file=sys.stderr, flush=True)

    return advance


@contextmanager
def progress(label: str, total: int, shown: bool) -> Iterator[Callable[[], object]]:
    """Yield a function to call after each of `total` steps."""
    if not shown:
        yield lambda: None
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"
        with tqdm(desc=label, total=total, bar_format=layout, leave=False, delay=0.3) as bar:
            yield bar.update
    else:
        yield _log_lines(label, total)
