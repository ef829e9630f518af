"""Time and memory against scikit-learn, with the accuracy of each side."""

import subprocess
import sys
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn import decomposition
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from scalable_kpca import KernelPCA
from scalable_kpca.analysis.measures import score_errors
from scalable_kpca.solvers import Nystrom

from . import datasets
from .one_pass import time_and_limit
from .publish import machine, picture_path, publish, table
from .trial import fastest, isolated, measure, seconds_of

HEADER = ["work", "scalable_kpca", "scikit-learn", "speed-up", "eigenvalue error: ours / theirs"]
_COLD = {
    "ours": "from scalable_kpca import KernelPCA; model = KernelPCA(10, kernel='rbf')",
    "theirs": "from sklearn import decomposition as d, kernel_approximation as k, pipeline as p;"
    "model = p.make_pipeline(k.Nystroem(n_components=1000),"
    "d.PCA(10, svd_solver='covariance_eigh', copy=False))",
}


def ours(solver="auto", k=10, **options):
    return KernelPCA(k, solver=solver, **{"kernel": "rbf"} | options)


def their_exact(*names, n_jobs=(None,), **options):
    return {
        name + (f", n_jobs={jobs}" if jobs else ""): decomposition.KernelPCA(
            10, eigen_solver=name, n_jobs=jobs, **{"kernel": "rbf"} | options
        )
        for name in names
        for jobs in n_jobs
    }


def their_approximate(features, k=10):
    return {
        name: make_pipeline(features, decomposition.PCA(k, svd_solver=name, copy=False))
        for name in ("covariance_eigh", "randomized")
    }


class TanimotoNystroem(TransformerMixin, BaseEstimator):
    """What scikit-learn's `Nystroem` does, since it would call a function for each pair of rows."""

    def __init__(self, n_components=1000, random_state=None):
        self.n_components = n_components
        self.random_state = random_state

    def _kernel(self, X):
        both = X @ self.landmarks_.T
        return both / (np.asarray(X.sum(axis=1)) + self.landmarks_.sum(axis=1) - both)

    def fit(self, X, y=None):
        chosen = np.random.default_rng(self.random_state).permutation(X.shape[0])
        self.landmarks_ = (rows := X[chosen[: self.n_components]]).toarray()
        values, vectors = np.linalg.eigh(self._kernel(rows))
        self.whitener_ = vectors / np.sqrt(values.clip(1e-12))
        return self

    def transform(self, X):
        return self._kernel(X) @ self.whitener_


def _transform_seconds(estimator, path):
    X = np.load(path)
    fitted = estimator.fit(X[:20_000])
    return seconds_of(lambda: fitted.transform(X), 3)


class Speed:
    """Each case adds rows to a table. Quick mode shrinks the data and checks only the answers."""

    def __init__(self, folder, quick):
        self.folder, self.quick = folder, quick
        self.seeds, self.rank = (range(1), 300) if quick else (range(3), 1000)
        self.rows, self.curves = {"approximate": [], "exact": [], "tanimoto": []}, {}

    @cached_property
    def flights(self):
        return datasets.mixture(3000, 9) if self.quick else datasets.flights()

    @cached_property
    def fashion(self):
        return datasets.mixture(2000, 100) if self.quick else datasets.fashion()

    def file(self, X, dtype=float):
        path = (
            self.folder
            / f"{X.shape[0]}x{X.shape[1]}{np.dtype(dtype)}.np{'z' if sparse.issparse(X) else 'y'}"
        )
        (sparse.save_npz if sparse.issparse(X) else np.save)(path, X.astype(dtype))
        return path

    def measure(self, estimator, path, seeds=None, **options):
        # Enough rows to load the compiled loops before the clock starts.
        is_exact = estimator.solver in ("lanczos", "block_lanczos")
        warm = {} if self.quick else {"warm_rows": 12_000 if is_exact else 80_000}
        return measure(estimator, path, seeds or self.seeds, **warm | options)

    def add(self, section, work, mine, theirs, errors, limit, remark=""):
        """`theirs` is (setting, result) or None. Our error, the first, must be within `limit`."""
        if not errors[0] <= limit:
            raise SystemExit(f"Wrong answer: {work}, with errors {errors}.")
        peer = f"{theirs[1]} (`{theirs[0]}`)" if theirs else "cannot run"
        ratio = f"{theirs[1].seconds / mine.seconds:.1f}x" if theirs else ""
        self.row(
            section, work, f"{mine}{remark}", peer, ratio, " / ".join(f"{e:.0e}" for e in errors)
        )

    def row(self, section, *cells):
        self.rows[section].append([*cells, *[""] * (len(HEADER) - len(cells))])
        if not self.quick:
            print(*cells, sep=" | ", flush=True)

    def small(self):
        path, seeds = self.file(self.flights[:1000]), range(1 if self.quick else 21)
        tried = {
            name: measure(each, path, seeds)
            for name, each in their_exact("dense", "arpack").items()
        }
        peer, mine = (
            min(tried.items(), key=lambda item: item[1].seconds),
            self.measure(ours(), path, seeds),
        )
        self.add(
            "exact",
            "default call, 1,000 flights",
            mine,
            peer,
            [mine.error(tried["dense"].eigenvalues[0])],
            1e-8,
        )

    def dense(self):
        path = self.file(self.flights[:3000])
        peer = fastest(their_exact("dense"), path, self.seeds)
        mine = self.measure(ours("exact"), path, warm_rows=500)
        self.add(
            "exact",
            "`exact`, 3,000 flights",
            mine,
            peer,
            [mine.error(peer[1].eigenvalues[0])],
            1e-8,
        )

    def _against_arpack(
        self, work, X, dtype=float, seeds=None, theirs=(), jobs=(None, -1), **kernel
    ):
        """Both sides stop at the same `tol`. ARPACK's is on residuals, so it is the reference."""
        path, tol = self.file(X, dtype), 1e-8 if dtype is float else 1e-5
        settings = their_exact("arpack", n_jobs=jobs, tol=tol, **kernel | dict(theirs))
        if kernel.get("kernel") == "laplacian":  # which their KernelPCA does not take by name
            gram = FunctionTransformer(laplacian_kernel, kw_args={"gamma": kernel.get("gamma")})
            solver = their_exact("arpack", tol=tol, kernel="precomputed")["arpack"]
            settings = {"arpack, precomputed": make_pipeline(gram, solver)}
        peer = fastest(settings, path, seeds or self.seeds)
        mine = self.measure(ours("block_lanczos", tol=tol, **kernel), path)
        self.add(
            "exact",
            f"{work}, `tol={tol:.0e}`".replace("e-0", "e-"),
            mine,
            peer,
            [mine.error(peer[1].eigenvalues[0])],
            tol,
        )
        return peer

    def exact(self):
        X = self.flights[:20_000]
        peer = self._against_arpack("`block_lanczos`, 20,000 flights", X)
        mine = self.measure(ours("lanczos", tol=1e-8, memory_limit="200MB"), self.file(X), [0])
        self.add(
            "exact",
            "`lanczos` in 200 MB, the same",
            mine,
            peer,
            [mine.error(peer[1].eigenvalues[0])],
            1e-8,
        )
        self._against_arpack("`block_lanczos`, float32", X, np.float32)
        once = {"seeds": [0], "jobs": (-1,)}
        self._against_arpack("Laplacian kernel", X, kernel="laplacian", **once)
        self._against_arpack(
            "Matérn kernel", X, kernel="matern", theirs={"kernel": Matern(4.5**0.5)}, **once
        )
        self._against_arpack("cubic kernel", X, kernel="poly", **once)
        self._against_arpack("20,000 Fashion-MNIST", self.fashion[:20_000], jobs=(-1,))
        documents = datasets.documents(1600 if self.quick else 12_000)
        self._against_arpack("12,000 x 5,000 sparse", documents, gamma=0.5, **once)
        self._against_arpack(
            "6,000 of those, Laplacian kernel",
            documents[:6000],
            kernel="laplacian",
            gamma=0.1,
            **once,
        )

    @cached_property
    def all_flights(self):
        """An exact fit, which is also the reference for the approximate ones."""
        path = self.file(self.flights, np.float32)
        mine = self.measure(ours("block_lanczos", tol=1e-5, memory_limit="650MB"), path, [0])
        truth = (
            ours("exact").fit(self.flights).eigenvalues_
            if self.quick
            else datasets.FLIGHTS_EIGENVALUES
        )
        self.add(
            "exact",
            "all 327,346 flights, float32, `tol=1e-5`",
            mine,
            None,
            [mine.error(truth)],
            1e-5,
        )
        seconds, limit, peak = isolated(time_and_limit, path)
        shown = f"{seconds:.3g} s: {limit / seconds:.0%} of the limit, at {peak:.0f} GFLOP/s"
        self.row("exact", "one symmetric pass at that size", shown)
        return mine

    def _ladder(self, name, path, truth, sizes, default, peer):
        curves = self.curves[name] = {}
        for label, correct in (("nystrom", True), ("nystrom, correct=False", False)):
            runs = {
                size: self.measure(ours(Nystrom(size, correct=correct)), path, [0])
                for size in sizes[: 1 if self.quick else None]
            }
            curves[label] = [(size, run.seconds, run.error(truth)) for size, run in runs.items()]
        curves["default call"] = [(0, default.seconds, default.error(truth))]
        curves["Nystroem(1000) + PCA"] = [(0, peer.seconds, peer.error(truth))]

    def approximate(self):
        path, exact = self.file(self.flights), self.all_flights
        truth = exact.eigenvalues[0]
        peer = fastest(their_approximate(Nystroem(n_components=self.rank)), path, self.seeds)
        calls = {
            "**default call**, all flights": (ours(), 1e-3),
            "`tol=1e-5`": (ours(tol=1e-5), 1e-5),
            "`score_tol=1e-2`": (ours(score_tol=1e-2), 1e-3),
            "`Nystrom(1000)`": (ours(Nystrom(self.rank)), 1e-3),
            "`Nystrom(1000, correct=False)`": (
                ours(Nystrom(self.rank, correct=False)),
                peer[1].error(truth),
            ),
            "`Nystrom(4000)`": (ours(Nystrom(4 * self.rank)), 1e-5),
        }
        results = []
        for work, (estimator, limit) in calls.items():
            results.append(mine := self.measure(estimator, path, warm_rows=None))
            scores = [
                score_errors(each.scores, exact.scores, truth).max() for each in (mine, peer[1])
            ]
            remark = f"; {mine.reads} reads; score error {scores[0]:.0e} (theirs {scores[1]:.0e})"
            if "4000" in work:
                ratio = mine.seconds / isolated(_transform_seconds, estimator, path)
                remark += f"; {ratio:.1f}x its own `transform`"
            self.add(
                "approximate",
                work,
                mine,
                peer,
                [mine.error(truth), peer[1].error(truth)],
                limit,
                remark,
            )
        self._ladder("flights", path, truth, [80, 200, 500], results[0], peer[1])

        def cold(code):
            command = [
                sys.executable,
                "-c",
                f"import numpy; {code}; model.fit_transform(numpy.load({str(path)!r}))",
            ]
            return seconds_of(lambda: subprocess.run(command, check=True), 1 if self.quick else 2)

        mine, theirs = map(cold, _COLD.values())
        self.row(
            "approximate",
            "default call, a whole process from cold",
            f"{mine:.3g} s",
            f"{theirs:.3g} s",
            f"{theirs / mine:.1f}x",
        )

    def fourier(self):
        path, truth = self.file(self.flights), self.all_flights.eigenvalues[0]
        peer = fastest(
            their_approximate(RBFSampler(gamma=1 / 9, n_components=1000)), path, self.seeds
        )
        mine = self.measure(ours("fourier"), path)
        self.add(
            "approximate",
            "`fourier`, 1,000 features",
            mine,
            peer,
            [mine.error(truth), peer[1].error(truth)],
            0.3,
        )

    def wide(self):
        path = self.file(self.fashion, np.float32)
        truth = (
            ours("exact").fit(self.fashion).eigenvalues_
            if self.quick
            else datasets.FASHION_EIGENVALUES
        )
        peer = fastest(their_approximate(Nystroem(n_components=self.rank)), path, self.seeds)
        mine = self.measure(ours(), path)
        errors = [mine.error(truth), peer[1].error(truth)]
        self.add(
            "approximate", "**default call**, all Fashion-MNIST, float32", mine, peer, errors, 1e-3
        )
        self._ladder("Fashion-MNIST", path, truth, [100, 400], mine, peer[1])

    def fingerprints(self):
        path, warm = (
            self.file(datasets.fingerprints(1600 if self.quick else 100_000)),
            {"warm_rows": 12_000},
        )
        exact = self.measure(ours("block_lanczos", kernel="tanimoto", tol=1e-5), path, [0], **warm)
        peer = fastest(their_approximate(TanimotoNystroem(self.rank)), path, self.seeds)
        truth = exact.eigenvalues[0]
        calls = {"`nystrom`": ("nystrom", self.seeds, 1e-2), "default call": ("auto", [0], 1e-3)}
        for work, (solver, seeds, limit) in calls.items():
            mine = self.measure(ours(solver, kernel="tanimoto"), path, seeds, **warm)
            errors = [mine.error(truth), peer[1].error(truth)]
            self.add("tanimoto", work, mine, peer, errors, limit)
        self.row("tanimoto", "`block_lanczos`, `tol=1e-5`", str(exact), "cannot run")

    def out_of_core(self):
        size = 3000 if self.quick else 1_000_000
        paths = [
            self.file(datasets.mixture(n, 16, np.float32), np.float32) for n in (size, 10 * size)
        ]
        small, large = (self.measure(ours(tol=1e-3), path, mapped=True) for path in paths)
        # Ten times the rows of one distribution give ten times the eigenvalues.
        if large.error(10 * small.eigenvalues[0]) > 8 / np.sqrt(size):
            raise SystemExit("Wrong answer: out of core.")
        shown = f"{large}; {large.seconds / small.seconds:.1f}x the time of a tenth"
        self.row("approximate", "`tol=1e-3`, 10,000,000 x 16 float32 on disk", shown, "cannot run")

    def plot(self):
        import matplotlib.pyplot as plt
        from matplotlib.ticker import LogLocator

        figure, axes = plt.subplots(
            1, len(self.curves), figsize=(10, 4), layout="constrained", squeeze=False
        )
        colours = {}
        for ax, (name, curves) in zip(axes[0], self.curves.items(), strict=True):
            for label, points in curves.items():
                _, seconds, errors = zip(*points, strict=True)
                style = {"marker": "o", "c": colours.setdefault(label, f"C{len(colours)}")}
                if len(points) == 1:
                    style |= {"marker": "X" if "PCA" in label else "*", "ms": 12, "ls": ""}
                ax.loglog(seconds, errors, label=label, **style)
                for size, *place in points if len(points) > 1 else []:
                    ax.annotate(size, place, xytext=(5, 3), textcoords="offset points", size=8)
            ax.set(
                title=f"All {name}", xlabel="seconds", ylabel="largest relative eigenvalue error"
            )
            ax.margins(0.12)
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.xaxis.set_major_formatter("{x:g}")
            ax.tick_params(axis="x", which="minor", labelbottom=False)
        entries = axes[0, 0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside right upper", fontsize=8)
        path = picture_path("time_against_error.png", self.folder, quick=self.quick)
        figure.savefig(path, dpi=110)


def run(folder, options):
    speed = Speed(folder, options.quick)
    for case in (
        "small",
        "dense",
        "exact",
        "approximate",
        "fourier",
        "wide",
        "fingerprints",
        "out_of_core",
    ):
        getattr(speed, case)()
    for section, rows in speed.rows.items():
        publish("performance.md", section, table(HEADER, rows), quick=options.quick)
    publish("performance.md", "machine", f"Measured on {machine()}", quick=options.quick)
    speed.plot()
