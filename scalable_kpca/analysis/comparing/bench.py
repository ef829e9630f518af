"""The test bench of a comparison: the data and the settings that all its fits share."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ...data.arrays import FLOAT64, Array
from ...data.inputs import as_rows
from ...data.moments import column_moments
from ...data.rows import Rows
from ...data.sample import Sample
from ...errors import AccuracyWarning, InputError, KernelPCAWarning
from ...estimators.kernel_pca import KernelPCA
from ...estimators.parameters import runner_for, settings_of
from ...estimators.state import model_of
from ...estimators.validation import as_input, named_rows
from ...kernels import Kernel
from ...model.file import RUN_OPTIONS
from ...model.fitting.description import describe
from ...model.fitting.probe import pose
from ...model.fitting.settings import draw_seed
from ...operators.gram import CentredGram
from ...parallel import costs
from ...solvers import Solver
from ...solvers.krylov import orthonormal
from ...solvers.registry import checked_plan, make_solver
from ..targets import Target
from .memory import peak_memory_of
from .runs import Run

_DEFAULT_COMPONENTS = 10
# The reference has so many further components, which show any ties with the last one.
_SPARE_COMPONENTS = 5
_NO_TOLERANCES = {"tol": None, "score_tol": None, "variance_tol": None}
_SHARED_WITH_PCA = ("standardize", "random_state", *RUN_OPTIONS)

# One row in so many is held out, so a comparison needs at least as many.
_ROWS_PER_HELD_OUT = 10
_MOST_HELD_OUT = 1000

# The warm-up multiplies a small tile, on the back end of a fit with so many landmarks.
_WARM_UP_LANDMARKS = 3000
_WARM_UP_ROWS = 96
_WARM_UP_VECTORS = 16

_NS_PER_SECOND = 1e9
# A longer wait than this is given in minutes.
_LONGEST_IN_SECONDS = 120


class Embedding(NamedTuple):
    """A fit's eigenvalues, and its scores of the sampled training rows and of the test rows."""

    eigenvalues: Array
    scores: Array
    held_out: Array


class Bench:
    """The data, split once, and the settings that every fit shares.

    Attributes
    ----------
    rows, test_rows
        The rows that are fitted, and those that give the held-out error.
    template
        The estimator from which each fit is cloned.
    problem
        What the template asks of a solver, by which each solver plans.
    n_sampled
        The number of training rows whose scores are compared.
    target
        What a linear model should predict from those scores, or None.
    """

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
        is_precomputed = not settings_of(estimator).kernel.has_coordinates
        self.rows, self.test_rows, held_out = self._split(rows, X_test, is_precomputed)

        self.template = self._template_from(estimator)
        settings = settings_of(self.template)
        data = describe(settings, self.rows, self.runner)
        self.problem = pose(settings, data)
        # All seeds get the same kernel, whatever rule chose its gamma.
        if isinstance(estimator.kernel, Kernel):
            self.template.set_params(kernel=self.problem.kernel.base, gamma=None)
        else:
            self.template.set_params(gamma=data.gamma)

        sample = self.problem.matrix.sample
        self.n_sampled = sample.capped(costs.SAMPLE_ROWS)
        self.target = None
        if y is not None:
            numbers = _numbers_before_split(sample.indices[: self.n_sampled], held_out)
            self.target = Target.of(y, rows.n_rows, numbers, scoring)
        self._warm_up()

    def _split(self, rows: Rows, X_test: Any, is_precomputed: bool) -> tuple[Rows, Rows, Array]:
        """The training rows, the test rows, and the sorted numbers of any that were held out."""
        runner = self.runner
        if X_test is not None:
            test_rows = replace(as_rows(as_input(X_test), runner), column_names=None)
            return rows, test_rows, np.empty(0, int)
        if rows.n_rows < _ROWS_PER_HELD_OUT:
            raise InputError(
                f"A comparison needs at least {_ROWS_PER_HELD_OUT} rows, got {rows.n_rows}."
            )
        # The values are checked now, while an error can still give the caller's row numbers.
        column_moments(rows, runner)

        count = min(_MOST_HELD_OUT, rows.n_rows // _ROWS_PER_HELD_OUT)
        held_out = np.sort(Sample(rows, runner, self.seed).indices[:count])
        training = rows.without(held_out)
        test = rows.take(held_out, runner)
        if is_precomputed:
            kept = np.delete(np.arange(rows.n_rows), held_out)
            training = Rows.in_memory(training.gather(runner)[:, kept], runner)
            test = test[:, kept]
        elif rows.whole is not None:
            training = Rows.in_memory(training.gather(runner), runner)
        return training, Rows.in_memory(test, runner), held_out

    def _template_from(self, estimator: KernelPCA) -> KernelPCA:
        """A copy with a fixed count of components, and without what a comparison has no use for."""
        count = estimator.n_components or _DEFAULT_COMPONENTS
        if settings_of(estimator).variance_fraction:
            count = clone(estimator).fit(self.rows).n_components_
        return clone(estimator).set_params(
            n_components=count,
            solver="auto",
            eigen_solver="auto",
            random_state=self.seed,
            remove_zero_eig=False,
            checkpoint=None,
            fit_inverse_transform=False,
        )

    def _warm_up(self) -> None:
        """Load the compiled loops now, or the first large fit would be charged for them."""
        matrix = self.problem.matrix
        backend = matrix.backend(self.rows.n_rows * _WARM_UP_LANDMARKS)
        X = matrix.sample.first(_WARM_UP_ROWS)
        for kernel in (matrix.kernel, matrix.kernel.in_float64()):
            vectors = np.ones((X.shape[0], _WARM_UP_VECTORS))
            kernel.tiles(backend).products(X, X, vectors, vectors)
            angle = backend.zeros((1, 1), kernel.dtype)
            backend.cos_sin(angle, backend.zeros((1, 2), kernel.dtype))

    def exact_reference(self, at_any_cost: bool) -> Embedding | None:
        """An exact fit, or None if it would take too long or too much memory."""
        count = min(self.problem.n_components + _SPARE_COMPONENTS, self.rows.n_rows)
        plan = make_solver("block_lanczos").plan(replace(self.problem, n_components=count, tol=0))
        is_too_slow = plan.nanoseconds > costs.COMPARED_REFERENCE_NS
        is_too_large = self.runner.budget.spare(plan.memory) < 0
        if (is_too_slow or is_too_large) and not at_any_cost:
            return None
        exact = clone(self.template).set_params(**_NO_TOLERANCES)
        exact.set_params(n_components=count, max_iter=None, tol=0)
        return self._embedding_of(exact.fit(self.rows))

    def run(
        self, setting: str, solver: Solver, seed: int, longest_ns: float, exact: Embedding | None
    ) -> tuple[Run, Embedding | None]:
        """Fit with one solver. If that is refused, the run says why, and there is no embedding."""
        run = Run(solver.name, setting, seed, solver)
        estimator = clone(self.template).set_params(solver=solver, random_state=seed)
        if solver.size_option:
            # A solver of a fixed size needs no tolerance, since the comparison measures its error.
            estimator.set_params(**_NO_TOLERANCES)

        try:
            self._check_time(solver, longest_ns)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", KernelPCAWarning)
                run.peak_memory = peak_memory_of(lambda: estimator.fit(self.rows))
        except InputError as refusal:
            run.note = str(refusal)
            return run, None
        misses = [str(each.message) for each in caught if each.category is AccuracyWarning]
        run.note = " ".join(misses)
        run.seconds = model_of(estimator).report.seconds
        run.passes = estimator.n_iter_

        if exact is None:
            self._estimate_errors(run, estimator)
        else:
            total = exact.eigenvalues[: self.problem.n_components].sum()
            run.variance_error = max(0, 1 - self._variance_of(estimator) / total) if total else 0
        embedding = self._embedding_of(estimator)
        if self.target is not None:
            run.cv_score = _cv_score(self.target, embedding)
        return run, embedding

    def pca_cv_score(self) -> float | None:
        """The target's score from as many components of plain PCA, if the rows have columns."""
        if self.target is None or not self.problem.kernel.base.has_coordinates:
            return None
        shared = {name: getattr(self.template, name) for name in _SHARED_WITH_PCA}
        pca = KernelPCA(min(self.problem.n_components, self.rows.n_columns), **shared)
        with warnings.catch_warnings():
            # The user has not asked for this fit, and can do nothing about its null components.
            warnings.simplefilter("ignore", KernelPCAWarning)
            return _cv_score(self.target, self._embedding_of(pca.fit(self.rows)))

    def _check_time(self, solver: Solver, longest_ns: float) -> None:
        plan = checked_plan(solver, self.problem)
        if plan.nanoseconds > longest_ns:
            wait = _duration(plan.nanoseconds / _NS_PER_SECOND / self.runner.n_slots)
            raise InputError(
                f"It would take about {wait}. To run it anyway, name it among the solvers."
            )

    def _estimate_errors(self, run: Run, fitted: KernelPCA) -> None:
        found = fitted.estimate_error(self.rows)
        run.eigenvalue_error = float(found.eigenvalue_error.max())
        run.score_errors = found.score_error
        run.score_error = float(found.score_error.max())
        run.variance_error = found.variance_error or 0
        run.subspace_error = found.subspace_error
        run.estimated = True

    def _embedding_of(self, fitted: KernelPCA) -> Embedding:
        model = model_of(fitted)
        sample = self.problem.matrix.sample
        row_map = model.projection.row_map(FLOAT64)
        if model.eigenvectors is None:
            scores = row_map.apply(sample.first(self.n_sampled), self.runner)
        else:
            vectors = model.eigenvectors[sample.indices[: self.n_sampled]]
            scores = vectors * np.sqrt(model.eigenvalues)
        return Embedding(model.eigenvalues, scores, row_map.collect(self.test_rows, self.runner))

    def _variance_of(self, fitted: KernelPCA) -> float:
        """tr(UᵀK̃U), for an orthonormal basis U of the training scores."""
        model = model_of(fitted)
        if model.has_eigenvectors:
            return float(model.eigenvalues.sum())
        scores = model.projection.row_map(FLOAT64).collect(self.rows, self.runner)
        basis = orthonormal(scores - scores.mean(axis=0), scores[:, :0])
        if basis.size == 0:
            return 0
        gram = CentredGram(self.problem.matrix, n_vectors=basis.shape[1])
        return float((basis * gram.matmat(basis)).sum())


def _cv_score(target: Target, embedding: Embedding) -> float:
    (score,) = target.cross_validated(embedding.scores, [embedding.scores.shape[1]])
    return float(score)


def _numbers_before_split(training_numbers: Array, held_out: Array) -> Array:
    """The numbers that these training rows had in X, before the `held_out` rows were removed."""
    n_training_before = held_out - np.arange(len(held_out))
    return training_numbers + np.searchsorted(n_training_before, training_numbers, side="right")


def _duration(seconds: float) -> str:
    if seconds < _LONGEST_IN_SECONDS:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:,.0f} minutes"
