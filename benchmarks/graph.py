"""The task graphs of a billion rows on 200 workers, built by the real passes and never run."""

import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from dask.task_spec import TaskRef
from dask.tokenize import tokenize

from scalable_kpca import KernelPCA
from scalable_kpca.data.moments import first_look
from scalable_kpca.estimators.state import model_of
from scalable_kpca.io.options import ReadOptions
from scalable_kpca.io.reading import open_dataset
from scalable_kpca.io.signatures import FileSignature
from scalable_kpca.io.writing.spool import Summary, spooled
from scalable_kpca.model.fitting.finishing.training_scores import extremes_of, merge_extremes
from scalable_kpca.operators.covariance import scatter_product
from scalable_kpca.operators.matrix import KernelMatrix
from scalable_kpca.parallel.runner import Runner

from .cluster import write_parquet
from .publish import publish, table

N_WORKERS, N_THREADS = 200, 4


class _Built(Exception):
    pass


class _Client:
    """Stands in for a cluster, and stops at the first graph that it is given."""

    def nthreads(self):
        return dict.fromkeys(range(N_WORKERS), N_THREADS)

    def submit(self, *args, **options):
        return TaskRef(f"sent-once-{'0' * 32}")

    def get(self, graph, *args, **options):
        raise _Built(len(graph), len(pickle.dumps(graph)))


def _repeated(dataset, n_rows):
    """The dataset's one row group, as if each copy were in a file of its own."""
    (part,) = dataset.rows.parts
    parts = []
    for number in range(n_rows // part.n_rows):
        path = Path(f"/lake/events/part-{number:05}.parquet")
        signature = FileSignature(path, False, tokenize(number))
        reader = replace(part.source.reader, signature=signature)
        parts.append(
            replace(
                part, source=replace(part.source, reader=reader, first_row=number * part.n_rows)
            )
        )
    return replace(dataset, rows=replace(dataset.rows, parts=tuple(parts)))


def sizes(folder, n_rows, group):
    data = write_parquet(folder / f"group-{group}", group, 16, 1, group)
    X = pd.read_parquet(data).drop(columns="id")[:3000].to_numpy()
    projection = model_of(KernelPCA(10, kernel="rbf", solver="nystrom").fit(X)).projection
    one = open_dataset(str(data), ReadOptions(id_column=["id"]), Runner(1), folder)
    dataset, runner = _repeated(one, n_rows), Runner(N_THREADS, "4GB", verbose=True)
    runner.client, runner.n_processes, runner.n_slots = _Client(), N_WORKERS, N_WORKERS * N_THREADS
    matrix = KernelMatrix.of(dataset.rows, projection.kernel, runner)
    sample = np.random.default_rng(0).choice(n_rows, 100_000, replace=False)
    scoring = projection.row_map(X.dtype), dataset, runner, Summary(extremes_of, merge_extremes)
    with tempfile.TemporaryDirectory() as spool:
        for build in (
            lambda: first_look(dataset.rows, runner, sample),
            lambda: matrix.reduce(
                scatter_product(matrix, projection.features, projection.weights, projection.offset)
            ),
            lambda: spooled(
                *scoring, Path(spool), Path("scores"), None, is_resumable=False, is_shared=True
            ),
        ):
            try:
                build()
            except _Built as built:
                yield built.args


def run(folder, options):
    rows = []
    for group in (100_000,) if options.quick else (100_000, 1_000_000):
        found = list(sizes(folder, 10**8 if options.quick else 10**9, group))
        if len(found) != 3:
            raise SystemExit("A pass built no graph.")
        rows.append([f"{group:,}", *(f"{n:,} tasks, {size / 1e6:.2g} MB" for n, size in found)])
    header = ["rows in a row group", "statistics and sample", "the solver's pass", "scores"]
    publish("clusters.md", "graph", table(header, rows), quick=options.quick)
