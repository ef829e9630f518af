"""What a measurement was made with, so that someone else can repeat it."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

from .. import __version__

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "dask", "numba", "pyarrow")


def versions() -> str:
    found = {"scalable_kpca": __version__, "Python": platform.python_version()}
    found |= {name: version(name) for name in _LIBRARIES}
    return ", ".join(f"{name} {number}" for name, number in found.items())


def machine() -> str:
    """Its kind, and never its name."""
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    processor = named[1] if named else platform.processor() or platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    return f"{psutil.cpu_count()} cores of {processor}, {memory:.0f} GiB, {platform.system()}"
