"""Time and memory against scikit-learn, with the accuracy of each side."""

import subprocess
import sys
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.kernel_approximation import Nystroem, RBFSampler

from scalable_kpca import KernelPCA
from scalable_kpca.analysis.measures import score_errors
from scalable_kpca.kernels import RBF
from scalable_kpca.solvers import Nystrom

from . import datasets
from .ladders import plot_ladders
from .one_pass import time_and_limit
from .peers import TanimotoNystroem, their_approximate, their_exact
from .publish import libraries, machine, picture_path, publish, table
from .trial import fastest, isolated, measure, seconds_of
from .variance import variance_missed

HEADER = ["work", "scalable_kpca", "scikit-learn", "speed-up", "eigenvalue error: ours / theirs"]
_COLD = {
    "ours": "from scalable_kpca import KernelPCA; model = KernelPCA(10, kernel='rbf')",
    "theirs": "from sklearn import decomposition as d, kernel_approximation as k, pipeline as p;"
    "model = p.make_pipeline(k.Nystroem(n_components=1000),"
    "d.PCA(10, svd_solver='covariance_eigh', copy=False))",
}


def ours(solver="auto", k=10, **options):
    return KernelPCA(k, solver=solver, **{"kernel": "rbf"} | options)


def _needs(n_values, dtype, what):
    """In place of a run, for a peer that must hold so many values at once."""
    return f"not run: its {what} would take {n_values * np.dtype(dtype).itemsize / 1e9:,.0f} GB"


def _transform_seconds(estimator, path):
    X = np.load(path)
    fitted = estimator.fit(X[:20_000])
    return seconds_of(lambda: fitted.transform(X), 3)


def _cold_seconds(code, path, repeats):
    script = f"import numpy; {code}; model.fit_transform(numpy.load({str(path)!r}))"
    return seconds_of(lambda: subprocess.run([sys.executable, "-c", script], check=True), repeats)


class Speed:
    """Each case adds rows to a table. Quick mode shrinks the data and checks only the answers."""

    def __init__(self, folder, options):
        self.folder, self.data, self.quick = folder, options.data, options.quick
        self.seeds, self.rank = (range(1), 300) if self.quick else (range(3), 1000)
        self.rows = {"approximate": [], "many": [], "exact": [], "tanimoto": []}
        self.curves = {}
        self.last_peer = None

    @cached_property
    def flights(self):
        return datasets.mixture(3000, 9) if self.quick else datasets.flights()

    @cached_property
    def fashion(self):
        return datasets.mixture(2000, 100) if self.quick else datasets.fashion()

    def file(self, X, dtype=float):
        suffix = "npz" if sparse.issparse(X) else "npy"
        path = self.folder / f"{X.shape[0]}x{X.shape[1]}{np.dtype(dtype)}.{suffix}"
        (sparse.save_npz if sparse.issparse(X) else np.save)(path, X.astype(dtype))
        return path

    def truth(self, X, recorded):
        """The exact eigenvalues. Quick mode's data is made up, so none are on record."""
        return ours("exact").fit(X).eigenvalues_ if self.quick else recorded

    def measure(self, estimator, path, seeds=None, **options):
        # Enough rows to load the compiled loops before the clock starts.
        is_exact = estimator.solver in ("lanczos", "block_lanczos")
        warm = {} if self.quick else {"warm_rows": 12_000 if is_exact else 80_000}
        return measure(estimator, path, seeds or self.seeds, **warm | options)

    def add(self, section, work, mine, theirs, limit, truth=None, remark=""):
        """`theirs` is (setting, result), the truth unless that is given; or why there is none."""
        sides = [mine] if section == "exact" else [mine, theirs[1]]
        truth = theirs[1].eigenvalues[0] if truth is None else truth
        errors = [side.error(truth) for side in sides]
        if not errors[0] <= limit:
            raise SystemExit(f"Wrong answer: {work}, with errors {errors}.")
        peer, ratio = theirs, ""
        if not isinstance(theirs, str):
            peer, ratio = f"{theirs[1]} (`{theirs[0]}`)", f"{theirs[1].seconds / mine.seconds:.2g}x"
        if peer == self.last_peer:
            peer = "the same"
        else:
            self.last_peer = peer
        self.row(
            section, work, f"{mine}{remark}", peer, ratio, " / ".join(f"{e:.0e}" for e in errors)
        )

    def row(self, section, *cells):
        self.rows[section].append([*cells, *[""] * (len(HEADER) - len(cells))])
        if not self.quick:
            print(*cells, sep=" | ", flush=True)

    def _against_arpack(self, work, X, dtype=float):
        """Both sides stop at the same `tol`. ARPACK's is on residuals, so it is the reference."""
        path, tol = self.file(X, dtype), 1e-8 if dtype is float else 1e-5
        peer = fastest(their_exact("arpack", n_jobs=(None, -1), tol=tol), path, self.seeds)
        mine = self.measure(ours("block_lanczos", tol=tol), path)
        self.add("exact", f"{work}, `tol={tol:.0e}`".replace("e-0", "e-"), mine, peer, tol)
        return peer

    def exact(self):
        X = self.flights[:20_000]
        peer = self._against_arpack("`block_lanczos`, 20,000 flights", X)
        mine = self.measure(ours("lanczos", tol=1e-8, memory_limit="200MB"), self.file(X), [0])
        self.add("exact", "`lanczos` in 200 MB, the same", mine, peer, 1e-8)
        self._against_arpack("`block_lanczos`, float32", X, np.float32)

    @cached_property
    def all_flights(self):
        """An exact fit, which is also the reference for the approximate ones."""
        path = self.file(self.flights, np.float32)
        mine = self.measure(ours("block_lanczos", tol=1e-5, memory_limit="650MB"), path, [0])
        truth = self.truth(self.flights, datasets.FLIGHTS_EIGENVALUES)
        peer = _needs(len(self.flights) ** 2, np.float32, "Gram matrix")
        self.add("exact", "all 327,346 flights, float32, `tol=1e-5`", mine, peer, 1e-5, truth)
        seconds, limit, peak = isolated(time_and_limit, path)
        share = f"{limit / seconds:.0%} of the best possible speed"
        shown = f"{seconds:.3g} s: {share}, at {peak:.0f} GFLOP/s"
        self.row("exact", "one pass over that Gram matrix", shown)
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
            remark = f"; score error {scores[0]:.0e}"
            if len(results) == 1:
                remark += f" (theirs {scores[1]:.0e}); {mine.reads} reads"
            if "4000" in work:
                ratio = mine.seconds / isolated(_transform_seconds, estimator, path)
                remark += f"; {ratio:.1f}x as long as `transform` of the same rows"
            self.add("approximate", work, mine, peer, limit, truth, remark)
        self._ladder("flights", path, truth, [80, 200, 500], results[0], peer[1])

    def cold(self):
        path, repeats = self.file(self.flights), 1 if self.quick else 2
        mine, theirs = (_cold_seconds(code, path, repeats) for code in _COLD.values())
        cells = f"{mine:.3g} s", f"{theirs:.3g} s", f"{theirs / mine:.1f}x"
        self.row("approximate", "default call, a whole process from cold", *cells)

    def fourier(self):
        path, truth = self.file(self.flights), self.all_flights.eigenvalues[0]
        peer = fastest(
            their_approximate(RBFSampler(gamma=1 / 9, n_components=1000)), path, self.seeds
        )
        mine = self.measure(ours("fourier"), path)
        self.add("approximate", "`fourier`, 1,000 features", mine, peer, 0.3, truth)

    def wide(self):
        """Only for the picture, since the suite `large` has these fits in its table."""
        path = self.file(self.fashion, np.float32)
        truth = self.truth(self.fashion, datasets.FASHION_EIGENVALUES)
        pipeline = their_approximate(Nystroem(n_components=self.rank))["covariance_eigh"]
        peer = measure(pipeline, path, [0])
        self._ladder(
            "Fashion-MNIST", path, truth, [100, 400], self.measure(ours(), path, [0]), peer
        )

    def many_components(self):
        X, k = (self.flights, 40) if self.quick else (datasets.casp(self.data), 200)
        path, wanted = self.file(X), {"k": k, "gamma": 0.5}
        truth = ours("block_lanczos", tol=1e-5, **wanted).fit(X).eigenvalues_
        features = Nystroem(gamma=0.5, n_components=self.rank)
        peer = fastest(their_approximate(features, k), path, self.seeds)
        theirs = variance_missed(X, RBF(0.5), peer[1].scores, truth)
        calls = {"`variance_tol=1e-2`": (1e-2, self.seeds, 1), "default call": (None, [0], 1e-3)}
        for work, (tol, seeds, limit) in calls.items():
            mine = self.measure(ours(variance_tol=tol, **wanted), path, seeds, warm_rows=None)
            if (missed := variance_missed(X, RBF(0.5), mine.scores, truth)) > (tol or limit):
                raise SystemExit(f"Wrong answer: {work} misses {missed} of the variance.")
            remark = f"; variance missed {missed:.0e} (theirs {theirs:.0e})"
            self.add("many", work, mine, peer, limit, truth, remark)

    def fingerprints(self):
        path = self.file(datasets.fingerprints(size := 1600 if self.quick else 100_000))
        exact = self.measure(ours("block_lanczos", kernel="tanimoto", tol=1e-5), path, [0])
        peer = fastest(their_approximate(TanimotoNystroem(self.rank)), path, self.seeds)
        truth = exact.eigenvalues[0]
        calls = {"`nystrom`": ("nystrom", 1e-2), "default call": ("auto", 1e-3)}
        for work, (solver, limit) in calls.items():
            mine = self.measure(ours(solver, kernel="tanimoto"), path, warm_rows=None)
            self.add("tanimoto", work, mine, peer, limit, truth)
        self.row(
            "tanimoto",
            "`block_lanczos`, `tol=1e-5`",
            str(exact),
            _needs(size**2, float, "Gram matrix"),
        )

    def out_of_core(self):
        size = 3000 if self.quick else 1_000_000
        paths = [
            self.file(datasets.mixture(n, 16, np.float32), np.float32) for n in (size, 10 * size)
        ]
        small, large = (self.measure(ours(tol=1e-3), path, mapped=True) for path in paths)
        # Ten times the rows of one distribution give ten times the eigenvalues.
        if large.error(10 * small.eigenvalues[0]) > 8 / np.sqrt(size):
            raise SystemExit("Wrong answer: out of core.")
        ratio = large.seconds / small.seconds
        shown = f"{large}; {ratio:.1f}x as long as for a tenth of the rows"
        peer = _needs(10 * size * self.rank, np.float32, "1,000 features")
        self.row("approximate", "`tol=1e-3`, 10,000,000 x 16 float32 on disk", shown, peer)


def run(folder, options):
    speed = Speed(folder, options)
    speed.exact()
    speed.approximate()
    speed.cold()
    speed.fourier()
    speed.wide()
    speed.many_components()
    speed.fingerprints()
    speed.out_of_core()
    for section, rows in speed.rows.items():
        publish("performance.md", section, table(HEADER, rows), quick=options.quick)
    publish("performance.md", "machine", f"{machine()} {libraries()}", quick=options.quick)
    plot_ladders(speed.curves, picture_path("time_against_error.png", folder, quick=options.quick))
    return "the eigenvalues of every fit, against scikit-learn's or an exact fit's"
