"""Real child processes, which are always ended."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

KPCA = [sys.executable, "-m", "scalable_kpca"]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def family(pid):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def started(command, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes | options) as child:
        try:
            yield child
        finally:
            for process in family(child.pid) if child.poll() is None else []:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
