"""Putting tables into the docs, between `<!-- name -->` and `<!-- end -->`."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

DOCS = Path(__file__).parents[1] / "docs"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(page, name, text, *, quick):
    if quick:  # times on tiny data mean nothing
        return
    print(f"\n{text}\n", flush=True)
    path = DOCS / page
    block = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    content, count = block.subn(lambda found: f"{found[1]}\n{text}\n\n{found[2]}", path.read_text())
    if count != 1:
        raise SystemExit(f"{path} has no place marked <!-- {name} -->.")
    path.write_text(content)


def picture_path(name, scratch, *, quick):
    return (scratch if quick else DOCS / "images") / name


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    packages = ("numpy", "scipy", "scikit-learn", "dask", "numba", "pyarrow")
    return (
        f"{psutil.cpu_count()} cores of {named[1] if named else platform.processor()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in packages)
        + "."
    )
