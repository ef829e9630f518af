"""Running a long LAPACK call in a child process, since nothing else can interrupt one."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from ..errors import MemoryLimitError
from .threads import blas_threads

# This protocol writes a large array without a copy of it.
_PROTOCOL = 5


def call_in_child(
    function: Callable[..., Any], items: Iterable[Any], *args: Any, n_threads: int
) -> Any:
    """`function(items, *args)`. The items are streamed, so the parent never holds them all."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as child:
        assert child.stdin and child.stdout
        try:
            # The child reads the call first, and then items until it meets None.
            for message in chain([(function, args, n_threads)], items, [None]):
                pickle.dump(message, child.stdin, protocol=_PROTOCOL)
            child.stdin.flush()
            result = pickle.load(child.stdout)
        except (BrokenPipeError, EOFError) as error:
            raise MemoryLimitError(
                f"The eigensolver's process ended with status {child.wait()}, most likely because "
                "it ran out of memory. Use solver='block_lanczos', which needs far less."
            ) from error
        finally:
            child.kill()
            with suppress(BrokenPipeError):
                child.stdin.close()
    if isinstance(result, Exception):
        raise result
    return result


def _received_items() -> Iterator[Any]:
    while (item := pickle.load(sys.stdin.buffer)) is not None:
        yield item


def serve() -> None:
    """The child's side of `call_in_child`. It sends back the result, or else the error."""
    with suppress(KeyboardInterrupt):
        function, args, n_threads = pickle.load(sys.stdin.buffer)
        try:
            with blas_threads(n_threads):
                result = function(_received_items(), *args)
        except Exception as error:
            result = error
        pickle.dump(result, sys.stdout.buffer, protocol=_PROTOCOL)
        sys.stdout.buffer.flush()
