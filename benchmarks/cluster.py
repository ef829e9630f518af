"""`kpca fit` on Parquet: how it scales with workers, beyond their memory, and on a store."""

import json
import subprocess
import sys
import time
from contextlib import suppress

import fsspec
import numpy as np
import pandas as pd
import psutil

from scalable_kpca import load

from . import datasets
from .publish import machine, publish, table
from .store import bucket
from .trial import peak_memory

WORKER_MEMORY = 600_000_000
LAYOUTS = {
    "2 local threads": "--threads 2",
    "1 one-thread worker": "--workers 1 --worker-cores 1",
    "2 one-thread workers": "--workers 2 --worker-cores 1",
}


def write_parquet(folder, n_rows, n_columns, n_files, group=50_000, dtype=float):
    files, path = fsspec.url_to_fs(str(folder))
    files.makedirs(path, exist_ok=True)
    for number in range(n_files):
        X = datasets.mixture(size := n_rows // n_files, n_columns, dtype, seed=number)
        frame = pd.DataFrame(X).add_prefix("x").assign(id=np.arange(size) + number * size)
        frame.to_parquet(f"{folder}/{number}.parquet", row_group_size=group, use_dictionary=False)
    return folder


def fit(data, flags, kill_after=np.inf):
    """The command's JSON, with its wall time and peak memory. One worker may be killed."""
    command = [sys.executable, "-m", "scalable_kpca", "fit", data, "-o", f"{data}.kpca"]
    command += f"--id-column id --json -q {flags}".split()
    peaks, started = {}, time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error, OSError, TypeError):
                children = driver.children(recursive=True)
                workers = [each for each in children if "spawn_main" in " ".join(each.cmdline())]
                peaks |= {each.pid: peak_memory(each.pid) for each in [driver, *workers]}
                if workers and time.perf_counter() - started > kill_after:
                    workers[0].kill()
                    kill_after = np.inf
            time.sleep(0.5)
        if driver.returncode:
            raise SystemExit(f"kpca fit {flags} failed.")
        return json.load(driver.stdout) | {
            "wall": time.perf_counter() - started,
            "driver": peaks.pop(driver.pid),
            "peaks": peaks,
        }


def _check_scores(place, n_rows):
    """Every id once and in order, and the model's own scores for the last row."""
    files, path = fsspec.url_to_fs(place)
    model, count = load(f"{place}/job.kpca"), 0
    for name in sorted(files.glob(f"{path}/scores/part-*")):
        part = pd.read_parquet(name, filesystem=files)
        if not np.array_equal(part.id, count + np.arange(len(part))):
            raise SystemExit(f"Wrong answer: the ids of {name}.")
        count += len(part)
    last = pd.read_parquet(f"{place}/job", filters=[("id", "==", n_rows - 1)]).drop(columns="id")
    if count != n_rows or not np.allclose(part.iloc[-1, 1:], model.transform(last), atol=1e-4):
        raise SystemExit("Wrong answer: the scores in parts.")


def whole_job(place, n_rows, kill_after=np.inf):
    """Its row of the table, and its time."""
    n_files = max(4, n_rows // 2_000_000)
    data = write_parquet(f"{place}/job", n_rows, 16, n_files, 10**6, np.float32)
    outputs = f"--scores {place}/scores/ --checkpoint {place}/saved"
    result = fit(data, f"--workers 2 --worker-cores 1 --worker-memory 2GB {outputs}", kill_after)
    _check_scores(place, n_rows)
    files, path = fsspec.url_to_fs(place)
    row = [
        f"{n_rows:,}",
        f"{files.du(f'{path}/job') / 1e9:.2g} GB {'in S3' if '://' in place else 'on disk'}",
        len(result["peaks"]) - 2,
        f"{result['wall']:.0f} s",
        result["data_passes"],
        f"{result['driver'] / 1e6:.0f} MB",
        f"{max(result['peaks'].values()) / 1e6:.0f} MB",
        f"{result['estimated_error']:.0e}",
    ]
    files.rm(path, recursive=True)
    return row, result["wall"]


def whole_jobs(folder, quick):
    row, seconds = whole_job(f"{folder}/local", 40_000 if quick else 10_000_000)
    rows = [row]
    if not quick:
        with bucket(folder) as url:
            rows.append(whole_job(f"{url}/small", 10_000_000)[0])
            rows.append(whole_job(f"{url}/large", 100_000_000, kill_after=3 * seconds)[0])
    header = ["rows", "Parquet", "workers killed", "whole command", "reads of the data"]
    return table([*header, "driver's peak", "a worker's peak", "estimated error"], rows)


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
        f"of local threads. All three give the same eigenvalues."
    )


def beyond_memory(folder, quick):
    n_rows, n_columns = 20_000 if quick else 6_000_000, 100
    data = write_parquet(folder / "large", n_rows, n_columns, n_files=20)
    result = fit(
        data, f"--solver nystrom --workers 2 --worker-cores 1 --worker-memory {WORKER_MEMORY}"
    )
    size, restarts = 8 * n_rows * n_columns, len(result["peaks"]) - 2
    return (
        f"Two workers of {WORKER_MEMORY / 1e6:.0f} MB each fitted {n_rows:,} rows of {n_columns} "
        f"columns in {result['seconds']:.0f} s. That is {size / 1e9:.1f} GB, or "
        f"{size / 2 / WORKER_MEMORY:.0f} times their memory. The larger worker peaked at "
        f"{max(result['peaks'].values()) / 1e6:.0f} MB, and {restarts or 'none'} had to be "
        "restarted."
    )


def run(folder, options):
    text = f"{scaling(folder, options.quick)}\n\n{beyond_memory(folder, options.quick)}"
    publish("clusters.md", "cluster", text, quick=options.quick)
    text = f"{whole_jobs(folder, options.quick)}\n\n{machine()}"
    publish("clusters.md", "job", text, quick=options.quick)
    return "the scores in parts, and that all layouts agree"
