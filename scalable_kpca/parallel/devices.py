"""torch devices: whether the process that runs a task has one, and how much of it is free."""

import os
import re
import socket
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from ..errors import InputError, MemoryLimitError, import_extra
from .memory import process_memory

_FULL_DEVICE_MESSAGE = re.compile("out of memory|_ALLOC_FAILED")


class Device(NamedTuple):
    name: str
    free_bytes: int

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]


@contextmanager
def naming_a_full_device() -> Iterator[None]:
    """Turn the errors of a full device, from torch, CUDA or cuBLAS, into a `MemoryLimitError`."""
    try:
        yield
    except RuntimeError as error:
        torch = sys.modules.get("torch")
        if torch is None:
            raise
        if isinstance(error, torch.OutOfMemoryError) or _FULL_DEVICE_MESSAGE.search(str(error)):
            raise MemoryLimitError(
                "The device has no free memory. Wait for the jobs that use it, name another "
                "device, or give this fit a lower memory_limit."
            ) from error
        raise


@cache
def torch_device(name: str) -> Any:
    """The `torch.device` of this name, if this process can compute on it."""
    torch = import_extra("torch", "gpu")
    try:
        # Each thread has a current CUDA device, so its index is taken once, from a tensor.
        with naming_a_full_device():
            probe = torch.ones(1, device=torch.device(name))
            probe.cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        # Which of these torch raises depends on the kind of device and on how it was built.
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(
            f"device='{name}' cannot be used: {cause}. The number "
            f"of CUDA devices that torch {torch.__version__} sees where the work runs is "
            f"{torch.cuda.device_count()}. Name one of them, install a torch built for your GPU, "
            "or leave device unset."
        ) from error
    return probe.device


def open_device(name: str) -> Device:
    device = torch_device(name)
    torch = import_extra("torch", "gpu")
    # Other kinds of device share the host's memory.
    if device.type != "cuda":
        return Device(name, process_memory() // 2)

    allocated = torch.cuda.memory_allocated(device)
    cached = torch.cuda.memory_reserved(device) - allocated
    free, total = torch.cuda.mem_get_info(device)
    allowed = total * torch.cuda.get_per_process_memory_fraction(device.index)
    return Device(name, int(min(free + cached, allowed - allocated)))


def _visible_devices() -> tuple[str, str | None]:
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")


def shared_among(device: Device, client: Any) -> Device:
    """The device with one worker's share of its memory, since each worker finds all of it free."""
    counts = Counter(client.run(_visible_devices).values())
    return device._replace(free_bytes=device.free_bytes // max(counts.values(), default=1))
