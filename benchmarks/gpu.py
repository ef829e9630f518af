"""One pass and an exact fit on a GPU, against plain torch."""

import time
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from scalable_kpca import KernelPCA
from scalable_kpca.backends.choice import choose_backend
from scalable_kpca.kernels import RBF, Laplacian, Matern
from scalable_kpca.operators.scaled_kernel import ScaledKernel
from scalable_kpca.parallel.runner import Runner
from scalable_kpca.solvers import Nystrom, Solver

from . import datasets
from .publish import publish, table

WIDTH, GAMMA = 16, 1 / 9


class _Posed(Exception):
    pass


class _Poser(Solver):
    def solve(self, problem):
        raise _Posed(problem)


def plain_product(torch, X, V, step, n_rows=None):
    """K V as one would write it, in chunks of `step` rows."""
    X = X * GAMMA**0.5
    chunks = X[:n_rows].split(step)
    return torch.cat([torch.cdist(chunk, X).square_().neg_().exp_() @ V for chunk in chunks])


class Bench:
    def __init__(self, torch, quick):
        self.torch, self.quick = torch, quick
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.X = datasets.mixture(3000 if quick else 1_000_000, 9, np.float32)
        self.V = np.random.default_rng(0).standard_normal((len(self.X), WIDTH))
        self.rows = []

    def tensor(self, values, dtype):
        return self.torch.as_tensor(values, device=self.device).to(getattr(self.torch, dtype))

    def timed(self, work, repeats=3):
        """The median seconds, and the result."""
        times = []
        for _ in range(1 if self.quick else repeats):
            started = time.perf_counter()
            result = work()
            if self.device == "cuda":
                self.torch.cuda.synchronize()
            times.append(time.perf_counter() - started)
        return float(np.median(times)), result

    def add(self, work, seconds, error, limit, remark=""):
        if not error < limit:
            raise SystemExit(f"Wrong answer: {work} is off by {error:.1e}.")
        self.rows.append([work, f"{seconds:.3g} s", f"{error:.0e}", remark])
        if not self.quick:
            print(*self.rows[-1], sep=" | ", flush=True)

    def error(self, product, kernel, V):
        """Of the first rows, against float64 on the host."""
        expected = kernel(self.X[:32], self.X) @ V
        return np.linalg.norm(product[:32] - expected) / np.linalg.norm(expected)

    def passes(self):
        X, V, rbf = self.tensor(self.X, "float32"), self.tensor(self.V, "float32"), RBF(GAMMA)
        trials = {}
        for step in (128, 512, 2048):
            plain_product(self.torch, X, V, step, step)
            trials[step], _ = self.timed(
                lambda step=step: plain_product(self.torch, X, V, step, 8192)
            )
        step = min(trials, key=trials.get)
        plain, product = self.timed(lambda: plain_product(self.torch, X, V, step), repeats=1)
        error = self.error(product.cpu().numpy(), rbf, self.V)
        self.add(
            "plain `cdist`, `exp` and `matmul`", plain, error, 1e-3, f"chunks of {step:,} rows"
        )

        backend = choose_backend(Runner(1, device=self.device), np.inf, 8 * X.shape[1])
        for name, kernel in {
            "RBF": rbf,
            "Matérn": Matern(GAMMA),
            "Laplacian": Laplacian(GAMMA),
        }.items():
            tiles = ScaledKernel(kernel, self.X.dtype).tiles(backend)
            tiles.products(X[:3000], X[:3000], V[:3000], None)
            seconds, product = self.timed(lambda tiles=tiles: tiles.products(X, X, V, None)[0])
            error = self.error(product.cpu().numpy(), kernel, self.V)
            remark = f"{plain / seconds:.1f}x plain torch" if kernel is rbf else ""
            self.add(f"one pass, {name}", seconds, error, 1e-5, remark)

        try:
            KernelPCA(10, kernel="rbf", solver=_Poser(), device=self.device).fit(self.X)
        except _Posed as posed:
            gram = posed.args[0].gram()
        gram @ self.V[:, 1:]  # the first product adds a column of ones
        seconds, product = self.timed(lambda: gram @ self.V)
        expected = rbf(self.X[:32], self.X) @ (self.V - self.V.mean(axis=0))
        error = np.linalg.norm(np.diff(product[:32] - expected, axis=0)) / np.linalg.norm(
            np.diff(expected, axis=0)
        )
        remark = f"{plain / seconds:.1f}x plain torch"
        self.add("one pass, RBF, centred, from and to the host", seconds, error, 1e-5, remark)

    def fits(self):
        def estimator(**options):
            return KernelPCA(10, kernel="rbf", device=self.device, random_state=0, **options)

        wide = self.X.astype(float)
        truth = estimator(solver="block_lanczos", tol=1e-9)
        seconds, _ = self.timed(lambda: truth.fit_transform(wide), repeats=1)
        # Its own error is bounded by a residual that plain torch computes, on sampled rows.
        vectors = self.tensor(truth.eigenvectors_, "float64")
        images = plain_product(self.torch, self.tensor(wide, "float64"), vectors, 256, 2048)
        residuals = images.cpu().numpy() / truth.eigenvalues_ - truth.eigenvectors_[:2048]
        error = (residuals.std(axis=0).max() * len(wide) ** 0.5) ** 2
        self.add("exact fit, float64, `tol=1e-9`", seconds, error, 1e-8, f"{truth.n_iter_} passes")
        fits = {
            "exact fit, `tol=1e-5`": (estimator(solver="block_lanczos", tol=1e-5), 1e-5),
            "default fit": (estimator(), 1e-3),
            "`Nystrom(1000)`": (estimator(solver=Nystrom(1000)), 1e-2),
        }
        for name, (fitted, limit) in fits.items():
            fitted.fit(self.X[:50_000])
            seconds, _ = self.timed(lambda fitted=fitted: fitted.fit_transform(self.X))
            error = abs(fitted.eigenvalues_ / truth.eigenvalues_ - 1).max()
            self.add(
                name, seconds, error, limit, f"`{fitted.report_.solver}`, {fitted.n_iter_} pass(es)"
            )


def run(folder, options):
    torch = import_module("torch") if find_spec("torch") else None
    if not (torch and (options.quick or torch.cuda.is_available())):
        print('Nothing is measured: it needs a CUDA device, and pip install ".[gpu]".')
        return None
    bench = Bench(torch, options.quick)
    bench.passes()
    bench.fits()
    if not options.quick:
        machine = f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
        text = f"{table(['work', 'time', 'error', ''], bench.rows)}\n\nMeasured on one {machine}."
        publish("gpu.md", "gpu", text, quick=False)
    return "every fit's eigenvalues"
