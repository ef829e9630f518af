"""`kpca fit` on Parquet: how it scales with workers, and with data far beyond their memory."""

import json
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil

from . import datasets
from .publish import publish, table, verdict

WORKER_MEMORY = 600_000_000
LAYOUTS = {
    "2 local threads": "--threads 2",
    "1 one-thread worker": "--workers 1 --worker-cores 1",
    "2 one-thread workers": "--workers 2 --worker-cores 1",
}


def write_parquet(folder, n_rows, n_columns, n_files):
    folder.mkdir()
    for number in range(n_files):
        X = datasets.mixture(n_rows // n_files, n_columns, seed=number)
        frame = pd.DataFrame(X).add_prefix("x")
        frame.to_parquet(folder / f"{number}.parquet", row_group_size=50_000, use_dictionary=False)
    return folder


def fit(data, flags):
    """The command's JSON, with its wall time and the peak memory of each worker that it had."""
    command = [sys.executable, "-m", "scalable_kpca", "fit", data, "-o", f"{data}.kpca"]
    command += f"--solver nystrom --json -q {flags}".split()
    peaks, started = {}, time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error):
                for child in driver.children(recursive=True):
                    if "spawn_main" in " ".join(child.cmdline()):
                        peaks[child.pid] = max(peaks.get(child.pid, 0), child.memory_info().rss)
            time.sleep(0.2)
        if driver.returncode:
            raise SystemExit(f"kpca fit {flags} failed.")
        return json.load(driver.stdout) | {"wall": time.perf_counter() - started, "peaks": peaks}


def scaling(folder, quick):
    data = write_parquet(folder / "scaling", 20_000 if quick else 5_000_000, 16, n_files=10)
    results = [fit(data, flags) for flags in LAYOUTS.values()]
    values = np.array([result["eigenvalues"] for result in results])
    if (gap := abs(values / values[0] - 1).max()) > 1e-8:
        raise SystemExit(f"Wrong answer: the layouts differ by {gap:.0e}.")
    seconds, wall = ([result[name] for result in results] for name in ("seconds", "wall"))
    rows = [
        [name, f"{a:.1f} s", f"{b:.1f} s"]
        for name, a, b in zip(LAYOUTS, seconds, wall, strict=True)
    ]
    threads, one, two = seconds
    return (
        f"{table(['where', 'fit', 'whole command'], rows)}\n\n"
        f"Two workers fit {one / two:.2f}x as fast as one (target 1.7x: "
        f"{verdict(one / two >= 1.7)}) and at {threads / two:.0%} of the speed of local threads "
        "(target 80%: "
        f"{verdict(threads / two >= 0.8)}). With start-up, those are {wall[1] / wall[2]:.2f}x and "
        f"{wall[0] / wall[2]:.0%}. The eigenvalues agree to {gap:.0e}."
    )


def beyond_memory(folder, quick):
    n_rows, n_columns = 20_000 if quick else 6_000_000, 100
    data = write_parquet(folder / "large", n_rows, n_columns, n_files=20)
    result = fit(data, f"--workers 2 --worker-cores 1 --worker-memory {WORKER_MEMORY}")
    size, restarts = 8 * n_rows * n_columns, len(result["peaks"]) - 2
    return (
        f"{n_rows:,} x {n_columns} values ({size / 1e9:.1f} GB) on two workers of "
        f"{WORKER_MEMORY / 1e6:.0f} MB, {size / 2 / WORKER_MEMORY:.0f} times their memory, were "
        f"fitted in {result['seconds']:.0f} s. The larger worker peaked at "
        f"{max(result['peaks'].values()) / 1e6:.0f} MB, and {restarts} were restarted."
    )


def run(folder, options):
    text = f"{scaling(folder, options.quick)}\n\n{beyond_memory(folder, options.quick)}"
    publish("clusters.md", "cluster", text, quick=options.quick)
