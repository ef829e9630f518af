"""Time and memory against scikit-learn, with the accuracy of each side."""

from functools import cached_property

import numpy as np
from sklearn import decomposition
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.pipeline import make_pipeline

from scalable_kpca import KernelPCA
from scalable_kpca.solvers import Nystrom, RandomFourier

from . import datasets
from .one_pass import time_and_limit
from .publish import machine, picture_path, publish, table, verdict
from .trial import fastest, isolated, measure


def ours(solver, k=10, **options):
    return KernelPCA(k, kernel="rbf", solver=solver, **options)


def their_exact(*names, n_jobs=(None,)):
    return {
        name + (f", n_jobs={jobs}" if jobs else ""): decomposition.KernelPCA(
            10, kernel="rbf", eigen_solver=name, n_jobs=jobs
        )
        for name in names
        for jobs in n_jobs
    }


def their_large():
    return their_exact("arpack", n_jobs=(None, -1)) | their_exact("randomized", n_jobs=(-1,))


def their_approximate(features, k=10):
    return {
        name: make_pipeline(features, decomposition.PCA(k, svd_solver=name, copy=False))
        for name in ("covariance_eigh", "randomized")
    }


class Speed:
    """Each case adds rows to the table. Quick mode shrinks the data and checks only the answers."""

    def __init__(self, folder, quick):
        self.folder, self.quick = folder, quick
        self.seeds = range(1 if quick else 3)
        self.rows, self.curves = [], {}

    @cached_property
    def flights(self):
        return datasets.mixture(3000, 9) if self.quick else datasets.flights()

    @cached_property
    def fashion(self):
        return datasets.mixture(2000, 100) if self.quick else datasets.fashion()

    def file(self, X, dtype=float):
        np.save(
            path := self.folder / f"{X.shape[0]}x{X.shape[1]}{np.dtype(dtype)}.npy", X.astype(dtype)
        )
        return path

    def measure(self, estimator, path, seeds=None, **options):
        # Enough rows to load the compiled loops before the clock starts.
        exact = not isinstance(estimator.solver, Nystrom | RandomFourier)
        warm = {"warm_rows": 9000 if exact else 40_000} if not self.quick else {}
        return measure(estimator, path, seeds or self.seeds, **warm | options)

    def reference(self, X):
        return ours("block_lanczos", tol=1e-6).fit(X.astype(np.float32)).eigenvalues_

    @cached_property
    def flights_reference(self):
        return self.reference(self.flights) if self.quick else datasets.FLIGHTS_EIGENVALUES

    def add(self, work, mine, theirs, errors, target, *, right, speedup=0, memory=np.inf):
        """`theirs` is (setting, result) or None; `right` says whether our answer is."""
        if self.quick and not right:
            raise SystemExit(f"Wrong answer: {work}, with errors {errors}.")
        ratio = theirs[1].seconds / mine.seconds if theirs else np.inf
        met = right and ratio >= speedup and mine.peak < memory
        peer = f"{theirs[1]} (`{theirs[0]}`)" if theirs else "cannot run"
        shown = " / ".join(f"{error:.0e}" for error in errors)
        row = [
            work,
            mine,
            peer,
            f"{ratio:.1f}x" if theirs else "",
            shown,
            f"{target}: {verdict(met)}",
        ]
        self.rows.append(row)
        if not self.quick:
            print(*row, sep=" | ", flush=True)

    def arpack_eigenvalues(self, peer, path):
        name, result = peer
        if not name.startswith("arpack"):
            _, result = fastest(their_exact("arpack", n_jobs=(-1,)), path, [0])
        return result.eigenvalues[0]

    def exact(self):
        X = self.flights[:20_000]
        path = self.file(X)
        peer = fastest(their_large(), path, self.seeds)
        truth = self.arpack_eigenvalues(peer, path)
        mine = self.measure(ours("lanczos", memory_limit="200MB"), path, warm_rows=3000)
        error = mine.error(truth)
        target = "1e-8, no slower, 700 MB"
        self.add(
            "`lanczos`, 20,000 flights",
            mine,
            peer,
            [error],
            target,
            right=error < 1e-8,
            speedup=1,
            memory=7e8,
        )
        for dtype, tol in (("float64", 1e-8), ("float32", 1e-5)):
            path = self.file(X, dtype)
            if dtype == "float32":
                peer = fastest(their_large(), path, self.seeds)
            mine = self.measure(ours("block_lanczos", tol=tol, memory_limit="300MB"), path)
            errors = [mine.error(truth), peer[1].error(truth)]
            work, target = f"`block_lanczos`, 20,000 flights, {dtype}", f"{tol:.0e}, 7x, 700 MB"
            self.add(work, mine, peer, errors, target, right=errors[0] < tol, speedup=7, memory=7e8)

    def dense(self):
        path = self.file(self.flights[:5000])
        peer = fastest(their_exact("dense"), path, self.seeds)
        mine = self.measure(ours("exact"), path, warm_rows=500)
        gap = abs(mine.scores - peer[1].scores).max()
        target = "scores to 1e-8, 1.1x their time"
        self.add(
            "`exact`, 5,000 flights", mine, peer, [gap], target, right=gap < 1e-8, speedup=1 / 1.1
        )

    def small(self):
        path, seeds = self.file(self.flights[:1000]), range(1 if self.quick else 21)
        tried = {
            name: measure(each, path, seeds)
            for name, each in their_exact("dense", "arpack", "randomized").items()
        }
        peer = min(tried.items(), key=lambda item: item[1].seconds)
        mine = self.measure(ours("auto"), path, seeds)
        error = mine.error(tried["dense"].eigenvalues[0])
        self.add(
            "default solver, 1,000 flights",
            mine,
            peer,
            [error],
            "1.2x their time",
            right=error < 1e-8,
            speedup=1 / 1.2,
        )

    def wide(self):
        path = self.file(self.fashion[:20_000])
        peer = fastest(their_large(), path, self.seeds)
        truth = self.arpack_eigenvalues(peer, path)
        mine = self.measure(ours("block_lanczos", tol=1e-8), path)
        errors = [mine.error(truth), peer[1].error(truth)]
        self.add(
            "`block_lanczos`, 20,000 Fashion-MNIST",
            mine,
            peer,
            errors,
            "1e-8, 2x",
            right=errors[0] < 1e-8,
            speedup=2,
        )

    def _ladder(self, name, X, truth, sizes, methods, speedup):
        """Nyström at several sizes. Reports the fastest default one that matches their error."""
        path, rank = self.file(X), 300 if self.quick else 1000
        peer = fastest(
            their_approximate(Nystroem(n_components=rank, gamma=1 / X.shape[1])), path, self.seeds
        )
        goal = peer[1].error(truth)
        runs = {
            method: {size: self.measure(ours(Nystrom(size, method)), path) for size in sizes}
            for method in methods
        }
        self.curves[name] = {
            f"nystrom, {method}": [
                (size, run.seconds, run.error(truth)) for size, run in by_size.items()
            ]
            for method, by_size in runs.items()
        } | {"Nystroem + PCA": [(rank, peer[1].seconds, goal)]}
        default = runs["kmeans"]
        size = next((size for size in sizes if default[size].error(truth) <= goal), sizes[-1])
        errors = [default[size].error(truth), goal]
        work, target = f"`nystrom`, {size} landmarks, all {name}", f"their error, {speedup}x"
        self.add(
            work, default[size], peer, errors, target, right=errors[0] <= goal, speedup=speedup
        )
        return default, peer

    def nystrom(self):
        truth = self.flights_reference
        sizes = [1000] if self.quick else [100, 200, 350, 500, 1000]
        methods = ["kmeans"] if self.quick else ["kmeans", "rpcholesky", "uniform"]
        runs, peer = self._ladder("flights", self.flights, truth, sizes, methods, 12)
        errors = [runs[1000].error(truth), peer[1].error(truth)]
        work = "`nystrom`, 1,000 landmarks, all flights"
        self.add(
            work,
            runs[1000],
            peer,
            errors,
            "1e-3, 8x, 700 MB",
            right=errors[0] < 1e-3,
            speedup=8,
            memory=7e8,
        )

    def wide_nystrom(self):
        sizes = [1000] if self.quick else [50, 100, 200, 400]
        methods = ["kmeans"] if self.quick else ["kmeans", "rpcholesky"]
        self._ladder("Fashion-MNIST", self.fashion, self.reference(self.fashion), sizes, methods, 2)

    def many_components(self):
        X, (rank, k) = self.flights[:100_000], (500, 50) if self.quick else (2000, 200)
        path = self.file(X)
        peer = fastest(
            their_approximate(Nystroem(n_components=rank, gamma=1 / 9), k), path, self.seeds
        )
        mine = self.measure(ours(Nystrom(rank), k), path, warm_rows=16_000)
        # Both sides give lower bounds, so the larger of each pair is the nearer to the truth.
        best = np.max(mine.eigenvalues + peer[1].eigenvalues, axis=0)
        errors = [mine.error(best), peer[1].error(best)]
        work = "`nystrom`, 2,000 landmarks, 200 components, 100,000 flights"
        self.add(work, mine, peer, errors, "2x", right=errors[0] <= errors[1], speedup=2)

    def fourier(self):
        path, truth, seeds = self.file(self.flights), self.flights_reference, range(5)
        peer = fastest(their_approximate(RBFSampler(gamma=1 / 9, n_components=1000)), path, seeds)
        default = RandomFourier().sampling
        samplings = [default] if self.quick else ["sobol", "orthogonal", "iid"]
        runs = {
            name: self.measure(ours(RandomFourier(1000, name)), path, seeds) for name in samplings
        }
        points = {f"fourier, {name}": run for name, run in runs.items()} | {
            "RBFSampler + PCA": peer[1]
        }
        self.curves.setdefault("flights", {}).update(
            {name: [(1000, run.seconds, run.error(truth))] for name, run in points.items()}
        )
        errors = [runs[default].error(truth), peer[1].error(truth)]
        work, target = "`fourier`, 1,000 features, all flights", "their error, 5x, 700 MB"
        right = errors[0] <= (0.3 if self.quick else errors[1])
        self.add(work, runs[default], peer, errors, target, right=right, speedup=5, memory=7e8)

    def exact_on_all(self):
        path = self.file(self.flights, np.float32)
        mine = self.measure(ours("block_lanczos", tol=1e-5, memory_limit="650MB"), path)
        error = mine.error(self.flights_reference)
        work = "`block_lanczos`, all 327,346 flights, float32"
        self.add(work, mine, None, [error], "1e-4, 1 GB", right=error < 1e-4, memory=1e9)
        seconds, limit, peak = isolated(time_and_limit, path)
        shown = f"{seconds:.3g} s; the limit is {limit:.3g} s at {peak:.0f} GFLOP/s"
        target = f"65%: {verdict(limit >= 0.65 * seconds)}"
        self.rows.append(
            [
                "one symmetric pass at that size",
                shown,
                "",
                f"{limit / seconds:.0%} of limit",
                "",
                target,
            ]
        )

    def out_of_core(self):
        size = 3000 if self.quick else 1_000_000
        paths = [
            self.file(datasets.mixture(n, 16, np.float32), np.float32) for n in (size, 10 * size)
        ]
        small, large = (self.measure(ours(Nystrom()), path, mapped=True) for path in paths)
        # Ten times the rows of one distribution give ten times the eigenvalues.
        right = large.error(10 * small.eigenvalues[0]) < 8 / np.sqrt(size)
        growth = large.seconds / small.seconds
        if self.quick and not right:
            raise SystemExit("Wrong answer: out of core.")
        target = f"1 GB, 11x the time: {verdict(right and growth <= 11 and large.peak < 1e9)}"
        work = "`nystrom`, 10,000,000 x 16 float32 on disk"
        self.rows.append(
            [work, large, "cannot run", f"{growth:.1f}x the time of 1,000,000 rows", "", target]
        )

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
                style = {
                    "marker": "X" if "Nystroem" in label else "P",
                    "ms": 10,
                    "ls": "",
                    "c": "k",
                }
                if "PCA" not in label:
                    style = {"marker": "o", "c": colours.setdefault(label, f"C{len(colours)}")}
                ax.loglog(seconds, errors, label=label, **style)
                for size, *place in points if label.endswith("kmeans") else []:
                    ax.annotate(size, place, xytext=(-22, -10), textcoords="offset points", size=8)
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


CASES = (
    *("small", "dense", "exact", "wide", "exact_on_all", "nystrom"),
    *("wide_nystrom", "many_components", "fourier", "out_of_core"),
)


def run(folder, options):
    speed = Speed(folder, options.quick)
    for case in CASES:
        getattr(speed, case)()
    header = ["work", "scalable_kpca", "scikit-learn", "speed-up", "error: ours / theirs", "target"]
    text = f"{table(header, speed.rows)}\n\nMeasured on {machine()}"
    publish("performance.md", "speed", text, quick=options.quick)
    speed.plot()
