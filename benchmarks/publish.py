"""Putting tables into the docs, between `<!-- name -->` and `<!-- end -->`."""

import re
import timeit
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from scalable_kpca import __version__
from scalable_kpca.analysis import provenance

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
    """One sentence on where a table was measured."""
    square = np.ones((2000, 2000), np.float32)
    speed = 2 * 2000**3 / min(timeit.repeat(lambda: square @ square, number=1)) / 1e9
    return f"Version {__version__} ran on {provenance.machine()}, at {speed:.0f} GFLOP/s."


def libraries():
    """A BLAS that does not use the processor's widest vectors would flatter our own loops."""
    kinds = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    return (
        f"The versions were {provenance.versions()}, with BLAS's {'/'.join(map(str, kinds))} code."
    )
