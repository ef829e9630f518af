"""`kpca fit` on Parquet: how it scales with workers, and with data far beyond their memory."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil

from scalable_kpca import load

from . import datasets
from .publish import publish, table
from .trial import peak_memory

WORKER_MEMORY = 600_000_000
LAYOUTS = {
    "2 local threads": "--threads 2",
    "1 one-thread worker": "--workers 1 --worker-cores 1",
    "2 one-thread workers": "--workers 2 --worker-cores 1",
}


def write_parquet(folder, n_rows, n_columns, n_files, group=50_000, dtype=float):
    folder.mkdir()
    for number in range(n_files):
        X = datasets.mixture(size := n_rows // n_files, n_columns, dtype, seed=number)
        frame = pd.DataFrame(X).add_prefix("x").assign(id=np.arange(size) + number * size)
        frame.to_parquet(folder / f"{number}.parquet", row_group_size=group, use_dictionary=False)
    return folder


def fit(data, flags):
    """The command's JSON, with its wall time, the bytes that it read, and its peak memory."""
    command = [sys.executable, "-m", "scalable_kpca", "fit", data, "-o", f"{data}.kpca"]
    command += f"--id-column id --json -q {flags}".split()
    peaks, reads, started = {}, {}, time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error, OSError, TypeError):
                children = driver.children(recursive=True)
                for each in [
                    driver,
                    *(c for c in children if "spawn_main" in " ".join(c.cmdline())),
                ]:
                    peaks[each.pid] = peak_memory(each.pid)
                    reads[each.pid] = each.io_counters().read_chars
            time.sleep(0.1)
        if driver.returncode:
            raise SystemExit(f"kpca fit {flags} failed.")
        return json.load(driver.stdout) | {
            "wall": time.perf_counter() - started,
            "driver": peaks.pop(driver.pid),
            "peaks": peaks,
            "read": sum(count for pid, count in reads.items() if pid != driver.pid),
        }


def whole_job(folder, quick):
    rows, values = [], []
    for n_rows in (40_000,) if quick else (10_000_000, 100_000_000):
        data = write_parquet(
            folder / "job", n_rows, 16, max(4, n_rows // 2_000_000), 10**6, np.float32
        )
        size = sum(path.stat().st_size for path in data.iterdir())
        outputs = f"--scores {folder}/scores/ --checkpoint {folder}/saved"
        result = fit(data, f"--workers 2 --worker-cores 1 --worker-memory 2GB {outputs}")
        last = pd.read_parquet(max((folder / "scores").glob("part-*")))
        expected = load(f"{data}.kpca").transform(
            pd.read_parquet(data, filters=[("id", "==", n_rows - 1)]).drop(columns="id")
        )
        values.append(np.array(result["eigenvalues"]) / n_rows)
        if (
            last.id.iloc[-1] != n_rows - 1
            or not np.allclose(last.iloc[-1, 1:], expected, atol=1e-4)
            or not np.allclose(values[0], values[-1], 1e-2)
        ):
            raise SystemExit("Wrong answer: the scores in parts.")
        rows.append(
            [
                f"{n_rows:,}",
                f"{size / 1e9:.2g} GB",
                f"{result['wall']:.0f} s",
                f"{result['read'] / 1e9:.3g} GB; {result['data_passes']} passes",
                f"{result['driver'] / 1e6:.0f} MB",
                f"{max(result['peaks'].values()) / 1e6:.0f} MB",
                f"{result['estimated_error']:.0e}",
            ]
        )
        for each in ("job", "scores", "saved"):
            shutil.rmtree(folder / each)
    return table(
        [
            "rows",
            "Parquet",
            "whole command",
            "read by workers",
            "driver's peak",
            "a worker's peak",
            "estimated error",
        ],
        rows,
    )


def scaling(folder, quick):
    data = write_parquet(folder / "scaling", 20_000 if quick else 5_000_000, 16, n_files=10)
    results = [fit(data, f"--solver nystrom {flags}") for flags in LAYOUTS.values()]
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
        f"Two workers fit {one / two:.2f}x as fast as one, and at {threads / two:.0%} of the speed "
        f"of local threads. The eigenvalues agree to {gap:.0e}."
    )


def beyond_memory(folder, quick):
    n_rows, n_columns = 20_000 if quick else 6_000_000, 100
    data = write_parquet(folder / "large", n_rows, n_columns, n_files=20)
    result = fit(
        data, f"--solver nystrom --workers 2 --worker-cores 1 --worker-memory {WORKER_MEMORY}"
    )
    size, restarts = 8 * n_rows * n_columns, len(result["peaks"]) - 2
    return (
        f"{n_rows:,} x {n_columns} values ({size / 1e9:.1f} GB) on two workers of "
        f"{WORKER_MEMORY / 1e6:.0f} MB, {size / 2 / WORKER_MEMORY:.0f} times their memory, were "
        f"fitted in {result['seconds']:.0f} s. The larger worker peaked at "
        f"{max(result['peaks'].values()) / 1e6:.0f} MB, and {restarts} were restarted."
    )


def run(folder, options):
    publish("clusters.md", "job", whole_job(folder, options.quick), quick=options.quick)
    text = f"{scaling(folder, options.quick)}\n\n{beyond_memory(folder, options.quick)}"
    publish("clusters.md", "cluster", text, quick=options.quick)
    return "the scores in parts, and that all layouts agree"
