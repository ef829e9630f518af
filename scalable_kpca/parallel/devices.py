"""torch devices: whether the process that runs a task has one, and how much of it is free."""

from functools import cache
from typing import Any, NamedTuple

from ..errors import InputError, MemoryLimitError, import_extra
from .memory import process_memory


class Device(NamedTuple):
    name: str
    free_bytes: int

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]


@cache
def torch_device(name: str) -> Any:
    """The `torch.device` of this name, if this process can compute on it."""
    torch = import_extra("torch", "gpu")
    try:
        # The current CUDA device is each thread's own, so its index is taken once, from a tensor.
        probe = torch.ones(1, device=torch.device(name))
        probe.cpu()
    except torch.OutOfMemoryError as error:
        raise MemoryLimitError(
            "The device has no free memory. Wait for the jobs that use it, or name another."
        ) from error
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises all three
        raise InputError(
            f"device='{name}' cannot be used: {str(error).splitlines()[0].rstrip('.')}. The number "
            f"of CUDA devices that torch {torch.__version__} sees where the work runs is "
            f"{torch.cuda.device_count()}. Name one of them, install a torch built for your GPU, "
            "or leave device unset."
        ) from error
    return probe.device


def open_device(name: str) -> Device:
    device, torch = torch_device(name), import_extra("torch", "gpu")
    if device.type != "cuda":  # the others share the host's memory
        return Device(name, process_memory() // 2)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free, total = torch.cuda.mem_get_info(device)
    allowed = total * torch.cuda.get_per_process_memory_fraction(device.index)
    return Device(name, int(min(free + cached, allowed - torch.cuda.memory_allocated(device))))
