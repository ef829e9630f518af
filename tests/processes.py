"""Real child processes, which are always ended."""

import socket
import ssl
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


def ports_of(processes):
    """Those that they listen on, all of which must be on loopback."""
    sockets = [each for process in processes for each in process.net_connections()]
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    assert {each.ip for each in listening} <= {"127.0.0.1"}, listening
    return [each.port for each in listening]


def answer_of(port):
    """What a port of our own cluster speaks to someone who has no key."""
    # A worker that is compiling may be silent for some seconds, so it is asked again.
    answers = (_answer_now(port) for _ in range(4))
    return next((each for each in answers if each != "other"), "other")


def _answer_now(port):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection(("127.0.0.1", port), 2) as plain, suppress(TimeoutError):
        if plain.recv(1):  # dask greets first
            return "dask"
    with (
        socket.create_connection(("127.0.0.1", port), 5) as plain,
        suppress(OSError),
        context.wrap_socket(plain) as secure,
    ):
        with suppress(OSError):
            assert not secure.recv(1), "it greets a stranger"
        return "TLS"
    return "other"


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
