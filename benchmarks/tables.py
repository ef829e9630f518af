"""Reading a clean CSV, against pyarrow alone."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from scalable_kpca.io.options import ReadOptions
from scalable_kpca.io.reading import open_dataset
from scalable_kpca.parallel.runner import Runner

from . import datasets
from .publish import publish, table
from .trial import isolated, peak_memory


def write_csv(path, size):
    X = datasets.mixture(10_000, 16).round(6)
    block = pa.table({f"x{n}": column for n, column in enumerate(X.T)})
    with path.open("wb") as file, csv.CSVWriter(file, block.schema) as writer:
        while file.tell() < size:
            writer.write_table(block)


def _ours(path):
    runner = Runner()
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        rows = open_dataset(str(path), ReadOptions(), runner, Path(scratch)).rows
        seconds = time.perf_counter() - started
        return seconds, peak_memory(), rows.take(np.array([rows.n_rows - 1]), runner)[0].tolist()


def _pyarrow(path):
    started = time.perf_counter()
    whole = csv.read_csv(path)
    return time.perf_counter() - started, peak_memory(), [column[-1].as_py() for column in whole]


def _pyarrow_streaming(path):
    started = time.perf_counter()
    for batch in csv.open_csv(path):
        last = [column[-1] for column in batch.columns]
    return time.perf_counter() - started, peak_memory(), [value.as_py() for value in last]


def run(folder, options):
    write_csv(path := folder / "clean.csv", 2e7 if options.quick else 1e9)
    readers = {
        "`kpca`, scratch copy included": _ours,
        "`pyarrow.csv.read_csv`": _pyarrow,
        "`pyarrow.csv.open_csv`, keeping nothing": _pyarrow_streaming,
    }
    rounds = [
        [isolated(read, path) for read in readers.values()]
        for _ in range(1 if options.quick else 5)
    ]
    if rounds[0][0][2] != rounds[0][1][2]:
        raise SystemExit("Wrong answer: the last row differs from pyarrow's.")
    medians = np.median([[result[:2] for result in results] for results in rounds], axis=0)
    rows = [
        [name, f"{seconds:.2f} s", f"{peak / 1e6:,.0f} MB"]
        for name, (seconds, peak) in zip(readers, medians, strict=True)
    ]
    ratio = medians[0, 0] / medians[1:, 0].min()
    text = (
        f"{table(['reader', 'time', 'peak memory'], rows)}\n\n"
        f"That is {ratio:.2f}x pyarrow's better time."
    )
    publish("performance.md", "tables", text, quick=options.quick)
    return "the last row read, against pyarrow's"
