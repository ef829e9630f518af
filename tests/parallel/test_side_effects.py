import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import dask
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from scalable_kpca import CheckpointError
from scalable_kpca.parallel import costs
from scalable_kpca.solvers.registry import SOLVERS

from ..processes import family, is_running, started, wait_for
from ..reference import Naive, assert_close, gaussian
from ..table import every_solver, rbf


def test_concurrent_fits_are_right_and_leave_settings_as_they_were():
    X = gaussian(600)
    names = list(SOLVERS) * 2
    expected = [rbf(name).fit_transform(X) for name in names]

    def settings():
        return threadpool_info(), deepcopy(dask.config.config), np.geterr()

    with threadpool_limits(2), ThreadPoolExecutor(6) as pool:
        before = settings()
        found = list(pool.map(lambda name: rbf(name).fit_transform(X), names))
        assert settings() == before
    assert_close(found, expected, 1e-9)


@every_solver
def test_several_blas_threads_give_the_same_fit(solver):
    # With fewer rows the dense algebra would keep to one thread.
    X = gaussian(1600)
    with threadpool_limits(2):
        found = rbf(solver).fit_transform(X)
    assert_close(found, rbf(solver).fit_transform(X), 1e-8)


def test_the_dense_solver_gives_the_same_answer_from_its_child_process(monkeypatch, X):
    monkeypatch.setattr(costs, "UNINTERRUPTIBLE_NS", 0)
    assert_close(rbf("exact").fit_transform(X), Naive(X, 4).scores, 1e-10)


@pytest.mark.parametrize(("solver", "n_rows"), [("exact", 12_000), ("lanczos", 150_000)])
@pytest.mark.slow
def test_ctrl_c_stops_a_fit_that_would_take_minutes(solver, n_rows):
    script = f"""
import signal, numpy as np
from scalable_kpca import KernelPCA
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).standard_normal(({n_rows}, 3))
print(flush=True)
KernelPCA(5, kernel="rbf", solver="{solver}", memory_limit="2GB").fit(X)
"""
    with started([sys.executable, "-c", script]) as child:
        child.stdout.readline()
        time.sleep(3)
        processes = family(child.pid)
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        wait_for(lambda: not any(map(is_running, processes)), 10)


def test_small_fits_do_not_load_the_compiler():
    script = """
import sys, numpy as np, scalable_kpca as k
k.KernelPCA(5, kernel="rbf").fit_transform(np.random.rand(1000, 3))
sys.exit("numba" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


_LARGE_FIT = """
import os, numpy as np
from scalable_kpca import KernelPCA
X = np.tile(np.random.default_rng(0).standard_normal((300, 3)), (30, 1))
def is_right():
    kpca = KernelPCA(2, kernel="rbf", tol=1e-6, solver="block_lanczos", n_jobs=2)
    return np.allclose(kpca.fit(X).eigenvalues_, 30 * kpca.fit(X[:300]).eigenvalues_)
assert is_right()
"""


@pytest.mark.slow
def test_a_child_forked_after_a_fit_can_fit():
    script = f"""{_LARGE_FIT}
if not os.fork():
    import signal
    signal.alarm(60)
    os._exit(not is_right())
assert os.wait()[1] == 0
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    "environment",
    [
        {"NUMBA_DISABLE_JIT": "1"},
        {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": os.devnull},
    ],
    ids=["no compiler", "no cache"],
)
@pytest.mark.slow
def test_a_fit_needs_neither_the_compiler_nor_its_cache(environment):
    command = [sys.executable, "-c", _LARGE_FIT]
    assert subprocess.run(command, env=os.environ | environment).returncode == 0


def test_a_checkpoint_tells_one_lambda_kernel_from_another(tmp_path):
    X = gaussian(40)
    fitted = rbf(
        "exact", 2, kernel=lambda x, y: np.exp(-((x - y) ** 2).sum() / 3), checkpoint=tmp_path
    )
    for _ in range(2):
        assert_close(fitted.fit(X).eigenvalues_, Naive(X, 2).values, 1e-10)
    with pytest.raises(CheckpointError, match=r"\bkernel\."):
        fitted.set_params(kernel=lambda x, y: x @ y).fit(X)
