"""What a measurement was made with, so that someone else can repeat it."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

from .. import __version__

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "dask", "numba", "pyarrow")
_GIBIBYTE = 2**30


def versions() -> str:
    found = {"scalable_kpca": __version__, "Python": platform.python_version()}
    found |= {name: version(name) for name in _LIBRARIES}
    return ", ".join(f"{name} {number}" for name, number in found.items())


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    if listing.exists():
        match = re.search(r"model name\s*: (.*)", listing.read_text())
        if match:
            return match[1]
    return platform.processor() or platform.machine()


def machine() -> str:
    """The kind of this machine. Its name is left out, since a report may be published."""
    memory = psutil.virtual_memory().total / _GIBIBYTE
    return f"{psutil.cpu_count()} cores of {_processor()}, {memory:.0f} GiB, {platform.system()}"
