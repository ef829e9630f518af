"""Run the benchmarks, and write their tables and pictures into docs/."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

SUITES = (
    "grid",
    "large",
    "speed",
    "million",
    "cluster",
    "graph",
    "tables",
    "published",
    "uses",
    "analysis",
    "features",
    "diffusion",
    "production",
    "extending",
    "gpu",
    "calibration",
)
NEED_DATA = {"speed", "calibration", "published", "uses", "analysis", "features", "diffusion"}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)} (default: all)")
    add("--quick", action="store_true", help="check answers on small made-up data; write nothing")
    add("--data", metavar="DIR", help="the folder of .npz files; see docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite named {unknown.pop()}")
    for name in options.suites or SUITES:
        runnable = options.data or name not in NEED_DATA
        if options.quick:
            runnable = name not in ("published", "uses")  # these mean nothing on made-up data
        if not runnable:
            print(f"== {name}: skipped; it needs --data, and no --quick", flush=True)
            continue
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            checked = import_module(f".{name}", __package__).run(Path(folder), options)
        print(f"Checked: {checked}." if checked else "No answer was checked.", flush=True)


if __name__ == "__main__":
    main()
