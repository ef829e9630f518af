"""What is particular to a torch device. The conformance suite runs on one too."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from distributed.protocol import deserialize, serialize
from scipy import sparse, special
from sklearn.metrics.pairwise import pairwise_kernels

from scalable_kpca import InputError, KernelPCA, MemoryLimitError, NoveltyDetector, load
from scalable_kpca.backends.choice import choose_backend, resident, to_device
from scalable_kpca.data.arrays import is_tensor
from scalable_kpca.data.rows import Rows
from scalable_kpca.kernels import RBF, Distance, Laplacian, Matern, RadialKernel, Tanimoto
from scalable_kpca.operators.scaled_kernel import ScaledKernel
from scalable_kpca.parallel import devices, runner
from scalable_kpca.parallel.devices import Device
from scalable_kpca.parallel.jobs import task_settings
from scalable_kpca.parallel.runner import Runner
from scalable_kpca.solvers import Nystrom

from ..kernels.test_formulas import cases
from ..reference import Naive, assert_close, eigenvalue_error, gaussian, kernel_matrix
from ..table import every_solver, rbf


def backend_on(device, edge=None):
    backend = choose_backend(runner.Runner(device=device), 0, 100)
    return replace(backend, edge=edge or backend.edge)


def products(kernel, X, Y, V, U, backend, dtype):
    found = ScaledKernel(kernel, np.dtype(dtype)).tiles(backend).products(X, Y, V, U)
    return [backend.host(each) for each in found]


@cases
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-6), ("float64", 1e-12)])
def test_products_over_ragged_tiles(kernel, named, dtype, tolerance, torch_device):
    X = gaussian(333, 5)
    Y = gaussian(2500, 5, 1)
    V = gaussian(2500, 19, 2)
    U = gaussian(333, 19, 3)
    V[:, 3] *= 1e-20
    direct, mirrored = products(kernel, X, Y, V, U, backend_on(torch_device, 240), dtype)
    K = kernel_matrix(X, Y, **named)
    assert_close(direct, K @ V, tolerance)
    assert_close(mirrored, K.T @ U, tolerance)


class Cauchy(RadialKernel):
    positive_definite = True

    def profile(self, t):
        return 300 / (1 + t)


@pytest.mark.parametrize("n_columns", [1, 4, 20, 41, 42])
def test_far_rows_keep_their_digits_under_a_profile_with_a_long_tail(n_columns, torch_device):
    X = gaussian(700, n_columns)
    V = abs(gaussian(700, 2))
    X[:40] += 3000
    X[40] = 1e20
    K = 300 / (1 + 0.1 * ((X[:, None] - X) ** 2).sum(axis=2))
    for found in products(Cauchy(0.1), X, X, V, V, backend_on(torch_device), "float32"):
        assert abs(found / (K @ V) - 1).max() < 1e-5


def test_a_long_sum_of_float32_tiles_has_no_bias(torch_device):
    X = 0.1 * gaussian(8, 2)
    Y = gaussian(2_000_000, 2)
    backend = backend_on(torch_device)
    tiles = ScaledKernel(Cauchy(0.1), np.dtype("float32")).tiles(backend)
    found = backend.host(tiles.products(X, Y, np.ones((len(Y), 1)), None)[0])[:, 0]
    expected = [(300 / (1 + 0.1 * ((x - Y) ** 2).sum(axis=1))).sum() for x in X]
    assert_close(found, expected, 5e-7)


def test_a_program_that_allows_tf32_gets_the_same_accuracy(torch_device):
    import torch

    X = gaussian(900, 60)
    torch.set_float32_matmul_precision("medium")
    try:
        scores = rbf("block_lanczos", 2, device=torch_device).fit_transform(X.astype("f4"))
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_close(scores, Naive(X, 2).scores, 5e-5)


@pytest.mark.parametrize("name", ["chi2", "additive_chi2", "precomputed"])
@pytest.mark.parametrize("solver", ["block_lanczos", "nystrom"])
def test_the_kernels_that_have_no_class(name, solver, torch_device):
    X = np.maximum(gaussian(120, 4), 0)
    metric = name.replace("precomputed", "rbf")
    K = pairwise_kernels(X, metric=metric, filter_params=True, gamma=0.25)
    data = K if name == "precomputed" else X
    found = rbf(solver, 3, kernel=name, device=torch_device).fit(data).transform(data)
    assert_close(found, rbf(solver, 3, kernel=name).fit_transform(data), 1e-7)


@pytest.mark.parametrize("solver", ["block_lanczos", Nystrom(100), "fourier"])
def test_rows_stream_through_a_small_device(solver, torch_device, monkeypatch):
    X = gaussian(2000, 40)
    expected = rbf(solver, 2).fit_transform(X)
    roomy = runner.Runner(1, device=torch_device)
    kept = resident(Rows.in_memory(X, roomy), roomy).parts[0].source
    assert is_tensor(kept) == (torch_device.type == "cuda")
    monkeypatch.setattr(runner, "open_device", lambda name: Device(name, 3_000_000))
    small = runner.Runner(1, device=torch_device)
    assert resident(Rows.in_memory(X, small), small).parts[0].source is X
    assert choose_backend(small, 0, 320).edge == 96
    assert_close(rbf(solver, 2, device=torch_device, n_jobs=1).fit_transform(X), expected, 1e-7)


def test_tensors_are_accepted(torch_device, X):
    import torch

    tensor = torch.tensor(X, device=torch_device, requires_grad=True)
    for device in (torch_device, None):
        assert_close(rbf("exact", device=device).fit_transform(tensor), Naive(X, 4).scores, 1e-9)
    narrow = tensor.bfloat16()
    fitted = rbf("exact", device=torch_device).fit(narrow)
    assert fitted.transform(narrow).dtype == np.float32
    assert eigenvalue_error(fitted.eigenvalues_, Naive(narrow.double().tolist(), 4).values) < 1e-5
    with pytest.raises(InputError, match="to_dense"):
        fitted.transform(tensor.to_sparse())


def test_what_is_built_on_a_fit(torch_device, X):
    def results(device):
        fitted = rbf("nystrom", fit_inverse_transform=True, alpha=0.1, device=device).fit(X)
        detector = NoveltyDetector(rbf("nystrom", device=device), 0.1, random_state=0).fit(X)
        return (
            fitted.inverse_transform(fitted.transform(X)),
            fitted.denoise(X[:9]),
            fitted.estimate_error(X).residual,
            fitted.transform(da.from_array(X, 70)).compute(),
            detector.contributions(X[:5] + 2),
            rbf("fourier", device=device).partial_fit(X[:90]).partial_fit(X[90:]).transform(X),
        )

    for found, expected in zip(results(torch_device), results(None), strict=True):
        assert_close(found, expected, 1e-5)


class Bessel(RadialKernel):
    def profile(self, t):
        return special.i0e(t)


@every_solver
def test_what_a_device_cannot_serve_is_refused(solver, torch_device, X):
    with pytest.raises(InputError, match=r"device.*toarray"):
        rbf(solver, device=torch_device).fit(sparse.csr_matrix(X))
    if solver == "fourier":
        return
    for kernel, name in ((np.dot, "dot"), (Bessel(), "Bessel")):
        with pytest.raises(InputError, match=f"(?s){name}.*device='{torch_device}'"):
            rbf(solver, kernel=kernel, device=torch_device).fit(X[:30])


@pytest.mark.parametrize("name", ["cuda:99", "gpu", "meta"])
def test_a_missing_device_is_named(name, torch_device, X):
    with pytest.raises(InputError, match=f"device='{name}'.*torch"):
        KernelPCA(2, device=name).fit(X)


def test_a_missing_torch_names_the_extra(monkeypatch, X):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"\.\[gpu\]"):
        KernelPCA(2, device="cuda:7").fit(X)


def test_a_model_from_a_device_needs_neither_it_nor_torch(torch_device, kpca, X):
    np.save("x.npy", X)
    assert kpca(f"fit x.npy -o model -k 4 --gamma 0.2 --device {torch_device}").status == 0
    assert load("model").device is None
    with open("model.pickle", "wb") as file:
        pickle.dump(rbf("exact", gamma=0.2, device=torch_device).fit(X), file)
    script = """
import pickle, sys, numpy as np, scalable_kpca as k
X = np.load("x.npy")
unpickled = pickle.load(open("model.pickle", "rb")).set_params(device=None)
np.save("scores.npy", [k.load("model").transform(X), unpickled.transform(X)])
k.KernelPCA(2, kernel="rbf").fit(X)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    for scores in np.load("scores.npy"):
        assert_close(scores, Naive(X, 4, gamma=0.2).scores, 1e-9)


def test_a_task_runs_torch_on_one_thread(torch_device):
    def threads_in_a_task():
        with task_settings():
            return sys.modules["torch"].get_num_threads()

    before = sys.modules["torch"].get_num_threads()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(threads_in_a_task).result() == 1
    assert threads_in_a_task() == 1 and sys.modules["torch"].get_num_threads() == before


def test_rows_on_a_device_can_move_between_workers(torch_device, X):
    held = to_device(X, choose_backend(Runner(device=torch_device), 0, 24))
    header, frames = serialize(held)
    # The serializer that dask has for a tensor would call .numpy(), which a GPU refuses.
    assert header["serializer"] == "pickle"
    assert (deserialize(header, frames)[5:9].cpu().numpy() == X[5:9]).all()


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("OutOfMemoryError", ""),
        ("AcceleratorError", "CUDA error: out of memory"),
        ("AcceleratorError", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"),
    ],
)
def test_a_full_device_is_not_blamed_on_the_installation(kind, words, torch_device, monkeypatch, X):
    def full(*args, **options):
        raise getattr(sys.modules["torch"], kind)(words)

    with monkeypatch.context() as patch, pytest.raises(MemoryLimitError, match="device"):
        patch.setattr("torch.ones", full)
        devices.torch_device.__wrapped__(str(torch_device))
    monkeypatch.setattr("torch.matmul", full)
    with pytest.raises(MemoryError, match="memory_limit"):
        rbf("exact", device=torch_device).fit(X)


@pytest.mark.parametrize(
    "kernel", [RBF(0.1), Matern(0.1), Laplacian(0.1), Tanimoto(), Distance("braycurtis")], ids=repr
)
def test_nothing_waits_for_the_device_in_the_loop_over_tiles(kernel, torch_device):
    import torch

    calls = []
    waits = {"item", "__float__", "__int__", "__bool__", "new_tensor", "to", "cpu"}

    class Recording(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), options=None):
            result = function(*args, **(options or {}))
            if function.__name__ != "to" or result is not args[0]:
                calls.append(function.__name__)
            return result

    X = abs(gaussian(300)).astype("f4")
    V = gaussian(300, 2)
    tiles = ScaledKernel(kernel, X.dtype).tiles(backend_on(torch_device, 48))
    with Recording():
        tiles.products(X, X, V, V)
    assert calls.count("matmul") > 50 and not waits.intersection(calls[calls.index("matmul") :])
