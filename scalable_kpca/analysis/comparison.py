"""Fitting each solver in turn and measuring it against a reference."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ..data.arrays import FLOAT64, Array
from ..data.inputs import as_rows
from ..data.moments import column_moments
from ..data.names import counted
from ..data.rows import Rows
from ..data.sample import Sample
from ..errors import AccuracyWarning, InputError, KernelPCAWarning, check_choice, check_count
from ..estimators.kernel_pca import KernelPCA
from ..estimators.parameters import runner_for, settings_of
from ..estimators.state import model_of
from ..estimators.validation import as_input, check_row_order, named_rows
from ..kernels import Kernel
from ..kernels.names import kernel_name
from ..model.fitting.description import describe
from ..model.fitting.probe import pose
from ..model.fitting.settings import draw_seed
from ..operators.gram import CentredGram
from ..parallel import costs
from ..parallel.runner import Runner
from ..solvers import Solver
from ..solvers.krylov import orthonormal
from ..solvers.registry import SOLVERS, checked_plan, make_solver
from . import measures
from .provenance import machine, versions
from .result import Comparison
from .runs import Run, setting_of
from .targets import Target

_SPARE_COMPONENTS = 5  # of the reference, to see ties with the last one
_UNASKED: dict[str, float | None] = {"tol": None, "score_tol": None, "variance_tol": None}
_MOST_HELD_OUT = 1000
_N_SHOWN = 6  # components, in the pictures


class _Fit(NamedTuple):
    eigenvalues: Array
    scores: Array  # of sampled training rows
    held_out: Array


class _Bench:
    """The data, split once, and the settings that every fit shares."""

    def __init__(
        self, estimator: KernelPCA, X: Any, X_test: Any, y: Any, scoring: str | None
    ) -> None:
        self.seed = draw_seed(estimator.random_state)
        self.runner = runner_for(estimator)
        rows = named_rows(X, self.runner, keep_numbers=True)
        if isinstance(estimator.kernel, Kernel):
            bound = estimator.kernel.bound_to(rows.column_names, rows.n_columns)
            estimator = clone(estimator).set_params(kernel=bound)
        rows = replace(rows, column_names=None)
        self.rows, self.test, held = self._split(
            rows, X_test, not settings_of(estimator).kernel.has_coordinates
        )
        count = estimator.n_components or 10
        if settings_of(estimator).variance_fraction:
            count = clone(estimator).fit(self.rows).n_components_
        fixed = {"eigen_solver": "auto", "checkpoint": None, "fit_inverse_transform": False}
        self.template = clone(estimator).set_params(
            n_components=count,
            solver="auto",
            random_state=self.seed,
            remove_zero_eig=False,
            **fixed,
        )
        settings = settings_of(self.template)
        data = describe(settings, self.rows, self.runner)
        self.problem = pose(settings, data)
        # One kernel for all seeds, whatever rule chose its gamma.
        if isinstance(estimator.kernel, Kernel):
            self.template.set_params(kernel=self.problem.kernel.base, gamma=None)
        else:
            self.template.set_params(gamma=data.gamma)
        self.n_shown = self.problem.matrix.sample.capped(costs.SAMPLE_ROWS)
        shown = self.problem.matrix.sample.indices[: self.n_shown]
        in_X = shown + np.searchsorted(held - np.arange(len(held)), shown, side="right")
        self.target = None if y is None else Target.of(y, rows.n_rows, in_X, scoring)
        self._warm_up()

    def _warm_up(self) -> None:
        """Load the compiled loops now, or the first large fit would be charged for them."""
        matrix = self.problem.matrix
        backend = matrix.backend(self.rows.n_rows * 3000)
        X = matrix.sample.first(96)
        for kernel in (matrix.kernel, matrix.kernel.in_float64()):
            vectors = np.ones((X.shape[0], 16))
            kernel.tiles(backend).products(X, X, vectors, vectors)
            backend.cos_sin(*(backend.zeros((1, width), kernel.dtype) for width in (1, 2)))

    def _split(self, rows: Rows, X_test: Any, precomputed: bool) -> tuple[Rows, Rows, Array]:
        """The training rows, the test rows, and the numbers of any that were set aside."""
        runner = self.runner
        if X_test is not None:
            return (
                rows,
                replace(as_rows(as_input(X_test), runner), column_names=None),
                np.empty(0, int),
            )
        if rows.n_rows < 10:
            raise InputError(f"A comparison needs at least 10 rows, got {rows.n_rows}.")
        column_moments(rows, runner)  # while an error can still give the caller's row numbers
        held = np.sort(
            Sample(rows, runner, self.seed).indices[: min(_MOST_HELD_OUT, rows.n_rows // 10)]
        )
        training = rows.without(held)
        test = rows.take(held, runner)
        if precomputed:
            kept = np.delete(np.arange(rows.n_rows), held)
            training = Rows.in_memory(training.gather(runner)[:, kept], runner)
            test = test[:, kept]
        elif rows.whole is not None:
            training = Rows.in_memory(training.gather(runner), runner)
        return training, Rows.in_memory(test, runner), held

    def scores_of(self, fitted: KernelPCA) -> _Fit:
        model = model_of(fitted)
        sample = self.problem.matrix.sample
        project = model.projection.row_map(FLOAT64)
        if model.eigenvectors is None:
            scores = project.apply(sample.first(self.n_shown), self.runner)
        else:
            scores = model.eigenvectors[sample.indices[: self.n_shown]] * np.sqrt(model.eigenvalues)
        return _Fit(model.eigenvalues, scores, project.collect(self.test, self.runner))

    def exact_reference(self, insist: bool) -> _Fit | None:
        count = min(self.problem.n_components + _SPARE_COMPONENTS, self.rows.n_rows)
        plan = make_solver("block_lanczos").plan(replace(self.problem, n_components=count, tol=0))
        if not insist and (
            plan.nanoseconds > costs.COMPARED_REFERENCE_NS
            or self.runner.budget.spare(plan.memory) < 0
        ):
            return None
        exact = clone(self.template).set_params(
            n_components=count, max_iter=None, **_UNASKED | {"tol": 0}
        )
        return self.scores_of(exact.fit(self.rows))

    def variance_of(self, fitted: KernelPCA) -> float:
        """tr(UᵀK̃U), for an orthonormal basis U of its training scores."""
        if (model := model_of(fitted)).eigenvectors is not None:
            return float(model.eigenvalues.sum())
        scores = model.projection.row_map(FLOAT64).collect(self.rows, self.runner)
        basis = orthonormal(scores - scores.mean(axis=0), scores[:, :0])
        gram = CentredGram(self.problem.matrix, n_vectors=basis.shape[1])
        return float((basis * gram.matmat(basis)).sum()) if basis.size else 0

    def run(
        self, setting: str, solver: Solver, seed: int, longest: float, exact: _Fit | None
    ) -> tuple[Run, _Fit | None]:
        run = Run(solver.name, setting, seed, solver)
        fitted = clone(self.template).set_params(solver=solver, random_state=seed)
        if solver.size_option:
            fitted.set_params(**_UNASKED)  # the comparison itself measures the error
        try:
            plan = checked_plan(solver, self.problem)
            if plan.nanoseconds > longest:
                seconds = plan.nanoseconds / 1e9 / self.runner.n_slots
                wait = f"{seconds:.0f} seconds" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
                raise InputError(
                    f"It would take about {wait}. To run it anyway, name it among the solvers."
                )
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", KernelPCAWarning)
                run.peak_memory = measures.peak_memory_of(lambda: fitted.fit(self.rows))
        except InputError as refusal:
            run.note = str(refusal)
            return run, None
        run.note = " ".join(
            str(each.message) for each in caught if each.category is AccuracyWarning
        )
        run.seconds = fitted.report_.seconds
        run.passes = fitted.report_.passes
        if exact:
            total = exact.eigenvalues[: self.problem.n_components].sum()
            run.variance_error = max(0, 1 - self.variance_of(fitted) / total) if total else 0
        else:
            found = fitted.estimate_error(self.rows)
            run.eigenvalue_error = float(found.eigenvalue_error.max())
            run.score_errors = found.score_error
            run.score_error = float(found.score_error.max())
            run.variance_error = found.variance_error or 0
            run.subspace_error = found.subspace_error
            run.estimated = True
        fit = self.scores_of(fitted)
        if self.target:
            (run.cv_score,) = self.target.cross_validated(fit.scores, [fit.scores.shape[1]])
        return run, fit


def _measure(run: Run, fit: _Fit, reference: _Fit) -> None:
    width = measures.count_with_ties(reference.eigenvalues, len(fit.eigenvalues))
    scores = reference.scores[:, :width]
    rotation = measures.alignment(fit.scores, scores)
    run.eigenvalues = fit.eigenvalues
    run.embedding = (fit.scores @ rotation[:, :_N_SHOWN]).astype("f4")
    if not run.estimated:
        run.eigenvalue_error = measures.eigenvalue_error(fit.eigenvalues, reference.eigenvalues)
        run.score_errors = measures.score_errors(
            fit.scores, reference.scores, reference.eigenvalues
        )
        run.score_error = float(run.score_errors.max())
        run.subspace_error = measures.subspace_error(fit.scores, scores)
    if fit is not reference:
        held_out = reference.held_out[:, :width]
        run.held_out_error = measures.embedding_error(fit.held_out, held_out, rotation)


def compare(
    estimator: KernelPCA,
    X: Any,
    solvers: Sequence[str | Solver] | None = None,
    *,
    n_seeds: int = 1,
    X_test: Any = None,
    reference: str = "auto",
    y: Any = None,
    scoring: str | None = None,
) -> Comparison:
    """Fit `X` with several solvers, and measure the time, memory and error of each.

    Parameters
    ----------
    estimator : KernelPCA
        Gives every setting but the solver, and is left unchanged. `n_components=None` means 10.
    X : array-like, sparse matrix or dask collection
    solvers : list of str or Solver, optional
        By default each solver, the approximate ones at three sizes, except any that is too slow.
    n_seeds : int, default=1
        How many times to fit each approximate solver. The advice goes by the worst of them.
    X_test : array-like, optional
        Rows for the held-out error. By default a tenth of `X`, at most 1,000 rows, is set aside.
    reference : {"auto", "exact", "estimate"}, default="auto"
        What errors are measured against. "auto" is an exact fit unless that would take minutes.
    y : array-like, optional
        A label or a number for each row. It adds the five-fold cross-validated score of a ridge
        model on each solver's scores: accuracy for labels, R² for numbers.
    scoring : {"accuracy", "r2"}, optional
        Whether `y` holds classes or a quantity. By default, this is told from its values.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> compare(kpca, X, ["exact", "fourier"]).to_frame()["solver"].tolist()
    ['exact', 'fourier']
    """
    check_choice("reference", reference, ("auto", "exact", "estimate"))
    seeds = range(check_count("n_seeds", n_seeds))
    if not isinstance(estimator, KernelPCA):
        raise InputError(f"compare needs a scalable_kpca.KernelPCA, got {type(estimator)}.")
    named = [
        make_solver(each) for each in ([solvers] if isinstance(solvers, str) else solvers or [])
    ]
    check_row_order(X, y, "y")
    bench = _Bench(estimator, X, X_test, y, scoring)
    exact = None if reference == "estimate" else bench.exact_reference(reference == "exact")
    longest = np.inf if named else costs.COMPARED_FIT_NS
    results: list[tuple[Run, _Fit | None]] = []
    ladders = (each for kind in SOLVERS.values() for each in kind.ladder(bench.problem))
    for setting, solver in _by_name(named or ladders).items():
        # Approximations are the way in at any size, so they are never dropped for time.
        limit = longest if solver.is_exact else np.inf
        for offset in seeds[:1] if solver.is_exact else seeds:
            results.append(bench.run(setting, solver, bench.seed + offset, limit, exact))
            if results[-1][1] is None:
                break
    fits = [(run, fit) for run, fit in results if fit is not None]
    best = exact or min(fits, key=lambda pair: pair[0].eigenvalue_error, default=(None, None))[1]
    for run, fit in fits:
        assert best is not None
        _measure(run, fit, best)
    shape = f"{bench.rows.n_rows:,} rows and {bench.rows.n_columns:,} columns"
    count = bench.problem.n_components
    return Comparison(
        runs=[run for run, _ in results],
        title=f"{count} components of {shape}, {_describe(bench.problem.kernel.base)}",
        reference="estimate" if exact is None else "exact",
        reference_eigenvalues=None if exact is None else exact.eigenvalues[:count],
        reference_embedding=None if exact is None else exact.scores[:, : min(_N_SHOWN, count)],
        cv_metric=bench.target.metric if bench.target else None,
        environment=_environment(bench.runner, estimator.device),
    )


def _by_name(solvers: Iterable[Solver]) -> dict[str, Solver]:
    """Two that read the same, such as two sets of given landmarks, must not pass for two seeds."""
    named: dict[str, Solver] = {}
    for solver in solvers:
        setting = setting_of(solver)
        named[f"{setting} #{len(named) + 1}" if setting in named else setting] = solver
    return named


def _environment(runner: Runner, device: Any) -> str:
    where = "a dask cluster" if runner.client else "this machine"
    used = f"device {device}" if device else counted(runner.n_slots, "thread")
    return f"Machine: {machine()}. The fits used {used} of {where}. Versions: {versions()}."


def _describe(kernel: Kernel) -> str:
    if kernel.distance_name:
        return f"{kernel.distance_name} distance"
    gamma = f", gamma {kernel.gamma:.3g}" if hasattr(kernel, "gamma") else ""
    return f"{kernel_name(kernel) or 'custom'} kernel{gamma}"
