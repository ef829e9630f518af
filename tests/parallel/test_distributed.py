"""Fits on a real cluster of processes."""

import os
import pickle
import signal
import sys
import threading

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream

from scalable_kpca import InputError, NoveltyDetector
from scalable_kpca.data.rows import Rows
from scalable_kpca.kernels import RBF, Diffusion, Tanimoto
from scalable_kpca.operators.gram import CentredGram
from scalable_kpca.operators.matrix import KernelMatrix
from scalable_kpca.operators.scaled_kernel import ScaledKernel
from scalable_kpca.parallel.devices import Device
from scalable_kpca.parallel.runner import Runner
from scalable_kpca.solvers import Nystrom

from ..processes import wait_for
from ..reference import assert_close, embeddings, gaussian, kernel_matrix
from ..table import every_solver, rbf

pytestmark = pytest.mark.xdist_group("cluster")

# The keys of the tasks of a pass begin with one of these.
PASS_TASKS = ("block_pro", "block_cov")


@pytest.fixture(scope="module")
def cluster():
    http = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=http,
    ) as running:
        yield running


@pytest.mark.slow
@every_solver
def test_every_solver_equals_its_local_result(solver, cluster):
    # A smaller pass would be one task, and a smaller Nyström fit would sample every row.
    X = gaussian({"lanczos": 3200, "block_lanczos": 3200, "nystrom": 8000}.get(solver, 1600))
    expected = rbf(solver, 2).fit_transform(X)
    with Client(cluster):
        with get_task_stream() as tasks:
            fitted = rbf(solver, 2).fit(da.from_array(X, (700, 2)))
        scores = fitted.transform(da.from_array(X, 500)).compute()
    assert_close(scores, expected, 1e-8)
    steps = [str(task["key"]).partition("-")[0] for task in tasks.data]
    assert sum(step.startswith("block_") for step in steps) >= 2
    if "lanczos" in solver:
        assert steps.count("block_product") > fitted.report_.passes


@pytest.mark.slow
def test_the_diffusion_kernel_equals_its_local_result(cluster):
    X = gaussian(40_000)
    weights = np.random.default_rng(0).random(len(X))
    estimator = rbf("auto", kernel=Diffusion(200))
    expected = estimator.fit_transform(X, sample_weight=weights)
    with Client(cluster), get_task_stream() as tasks:
        scores = estimator.fit_transform(da.from_array(X, 9000), sample_weight=weights).compute()
    assert_close(scores, expected, 1e-8)
    assert sum(str(task["key"]).startswith("block_flows") for task in tasks.data) >= 2


@pytest.mark.slow
def test_wide_rows_equal_their_local_result(cluster):
    X = embeddings(2000, 120)
    expected = rbf(Nystrom(200)).fit_transform(X)
    with Client(cluster):
        scores = rbf(Nystrom(200)).fit_transform(da.from_array(X, (700, 120))).compute()
    assert_close(scores, expected, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "n_rows"), [("block_lanczos", 9000), (Nystrom(200), 150_000)])
def test_both_workers_do_the_passes(solver, n_rows, cluster):
    with Client(cluster) as client, get_task_stream() as tasks:
        client.wait_for_workers(2)
        rbf(solver, tol=1e-3).fit(gaussian(n_rows))
    passes = [task for task in tasks.data if task["key"].startswith(PASS_TASKS)]
    assert len({task["worker"] for task in passes}) == 2


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["block_lanczos", "nystrom", "fourier"])
def test_each_worker_uses_its_own_device(solver, torch_device, cluster):
    X = gaussian(1600)
    expected = rbf(solver, 2).fit_transform(X)
    with Client(cluster) as client:
        scores = rbf(solver, 2, device=torch_device).fit_transform(da.from_array(X, 700)).compute()
        assert any(client.run(lambda: "torch" in sys.modules).values())
    assert_close(scores, expected, 1e-8)


@pytest.mark.slow
def test_what_is_built_on_a_fit_equals_its_local_result(cluster, X):
    combined = rbf("nystrom", kernel=RBF(columns=[0]) + Tanimoto(columns=[1, 2]))

    def results():
        fitted = rbf("nystrom", fit_inverse_transform=True, alpha=0.1).fit(X)
        detector = NoveltyDetector(rbf("nystrom"), 0.1, random_state=0).fit(da.from_array(X, 70))
        return (
            fitted.inverse_transform(fitted.transform(X)),
            fitted.estimate_error(X).residual,
            detector.decision_function(X),
            combined.fit_transform(X, sample_weight=np.arange(200) % 3),
            combined.loadings(X),
        )

    expected = results()
    with Client(cluster):
        for found, wanted in zip(results(), expected, strict=True):
            assert_close(found, wanted, 1e-6)


@pytest.mark.slow
def test_a_pass_over_the_gram_matrix_sends_the_driver_each_row_once(cluster, monkeypatch):
    X = gaussian(9000)
    gathered = []
    gather = Client.gather

    def counted(client, *args, **options):
        results = gather(client, *args, **options)
        gathered.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(Client, "gather", counted)
    with Client(cluster), get_task_stream() as tasks:
        runner = Runner(memory_limit="2MB")
        matrix = KernelMatrix.of(Rows.in_memory(X, runner), ScaledKernel(RBF(1 / 3)), runner)
        product = CentredGram(matrix, 1).uncentred_product(X)
    assert_close(product[:99], kernel_matrix(X[:99], X) @ X, 1e-10)
    assert sum(task["key"].startswith("block_product") for task in tasks.data) > 20
    assert sum(gathered) < 1.1 * X.nbytes


@pytest.mark.slow
def test_large_input_makes_no_large_graph_and_errors_come_back(cluster):
    X = gaussian(30_000, 60)
    with Client(cluster):
        assert rbf(Nystrom(20), verbose=True).fit_transform(X).shape == (30_000, 4)
        X[-1, 0] = np.nan
        with pytest.raises(InputError, match="row 29999"):
            rbf(Nystrom(20)).fit(X)


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "n_rows"), [("block_lanczos", 7000), (Nystrom(200), 150_000)])
def test_a_worker_is_killed_and_another_added_in_mid_fit(solver, n_rows, cluster):
    X = gaussian(n_rows)
    expected = rbf(solver, tol=None if n_rows > 7000 else 1e-8).fit(X)
    with Client(cluster) as client:
        client.wait_for_workers(2)
        pids = client.run(os.getpid)
        killed = []

        def busy_worker():
            for worker, tasks in client.processing().items():
                if any(task.startswith(PASS_TASKS) for task in tasks):
                    return worker
            return None

        def disturb():
            pid = pids[wait_for(busy_worker)]
            os.kill(pid, signal.SIGKILL)
            killed.append(pid)
            cluster.scale(3)

        thread = threading.Thread(target=disturb)
        thread.start()
        fitted = rbf(solver, tol=expected.tol).fit(X)
        assert killed
        thread.join()
        client.wait_for_workers(3)
        cluster.scale(2)
        wait_for(lambda: len(client.nthreads()) == 2)
    assert_close(fitted.transform(X[:99]), expected.transform(X[:99]), 1e-8)


@pytest.mark.slow
def test_workers_that_see_one_device_share_its_memory(torch_device, cluster, monkeypatch):
    monkeypatch.setattr("scalable_kpca.parallel.runner.open_device", lambda name: Device(name, 800))
    with Client(cluster) as client:
        assert Runner(device=torch_device).device.free_bytes == 800 // len(client.nthreads())
        client.run(lambda: os.environ.update(CUDA_VISIBLE_DEVICES=str(os.getpid())))
        assert Runner(device=torch_device).device.free_bytes == 800
        client.run(lambda: os.environ.pop("CUDA_VISIBLE_DEVICES"))
