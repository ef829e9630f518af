"""`compare`: fitting each solver, and measuring it against a reference."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...data.names import counted
from ...errors import InputError, check_choice, check_count
from ...estimators.kernel_pca import KernelPCA
from ...estimators.parameters import settings_of
from ...estimators.validation import check_row_order
from ...kernels import Kernel
from ...kernels.names import kernel_name
from ...parallel import costs
from ...parallel.runner import Runner
from ...solvers import Solver
from ...solvers.registry import SOLVERS, make_solver
from .. import measures
from ..provenance import machine, versions
from .bench import Bench, Embedding
from .result import Comparison
from .runs import Run, setting_of

# The pictures show at most so many components.
_MOST_SHOWN_COMPONENTS = 6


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
        model on each solver's scores: accuracy for labels, R² for numbers. The same score of
        plain PCA is given as a baseline.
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
    n_seeds = check_count("n_seeds", n_seeds)
    if not isinstance(estimator, KernelPCA):
        raise InputError(f"compare needs a scalable_kpca.KernelPCA, got {type(estimator)}.")
    if settings_of(estimator).kernel.is_learned:
        raise InputError(
            "The diffusion kernel has one exact route, so there are no solvers to compare. Use "
            "another kernel, or tune this one."
        )
    if isinstance(solvers, str):
        solvers = [solvers]
    named = [make_solver(each) for each in solvers or []]
    check_row_order(X, y, "y")

    bench = Bench(estimator, X, X_test, y, scoring)
    exact = None
    if reference != "estimate":
        exact = bench.exact_reference(at_any_cost=reference == "exact")
    results = _run_all(bench, named, n_seeds, exact)
    _measure_all(results, exact)

    shape = f"{counted(bench.rows.n_rows, 'row')} and {counted(bench.rows.n_columns, 'column')}"
    count = bench.problem.n_components
    kernel = kernel_in_words(bench.problem.kernel.base)
    n_shown = min(_MOST_SHOWN_COMPONENTS, count)
    return Comparison(
        runs=[run for run, _ in results],
        title=f"{counted(count, 'component')} of {shape}, {kernel}",
        reference="estimate" if exact is None else "exact",
        reference_eigenvalues=None if exact is None else exact.eigenvalues[:count],
        reference_embedding=None if exact is None else exact.scores[:, :n_shown],
        cv_metric=None if bench.target is None else bench.target.metric,
        environment=_environment(bench.runner, estimator.device),
        pca_cv_score=bench.pca_cv_score(),
    )


def _run_all(
    bench: Bench, named: list[Solver], n_seeds: int, exact: Embedding | None
) -> list[tuple[Run, Embedding | None]]:
    """Fit the `named` solvers or, if there are none, every solver at its usual sizes."""
    solvers = named or [each for kind in SOLVERS.values() for each in kind.ladder(bench.problem)]
    results = []
    for setting, solver in _by_name(solvers).items():
        # Approximations are the way in at any size, so they are never dropped for time.
        may_drop = solver.is_exact and not named
        longest_ns = costs.COMPARED_FIT_NS if may_drop else np.inf
        n_fits = 1 if solver.is_exact else n_seeds
        for seed in range(bench.seed, bench.seed + n_fits):
            run, embedding = bench.run(setting, solver, seed, longest_ns, exact)
            results.append((run, embedding))
            if embedding is None:
                # A solver that is refused once would be refused with every seed.
                break
    return results


def _measure_all(results: list[tuple[Run, Embedding | None]], exact: Embedding | None) -> None:
    """Measure each run against the exact fit or, without one, against the most accurate run."""
    finished = [(run, embedding) for run, embedding in results if embedding is not None]
    if not finished:
        return
    reference = exact
    if reference is None:
        _, reference = min(finished, key=lambda pair: pair[0].eigenvalue_error)
    for run, embedding in finished:
        _measure(run, embedding, reference)


def _measure(run: Run, fit: Embedding, reference: Embedding) -> None:
    """Fill in those errors of the run that need a reference, and what the pictures show of it."""
    width = measures.count_with_ties(reference.eigenvalues, len(fit.eigenvalues))
    scores = reference.scores[:, :width]
    rotation = measures.alignment(fit.scores, scores)
    run.eigenvalues = fit.eigenvalues
    run.embedding = (fit.scores @ rotation[:, :_MOST_SHOWN_COMPONENTS]).astype(np.float32)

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


def _by_name(solvers: Iterable[Solver]) -> dict[str, Solver]:
    """Each solver under the name of its setting."""
    named: dict[str, Solver] = {}
    for solver in solvers:
        setting = setting_of(solver)
        # Two that read the same, such as two sets of given landmarks, must not pass for two seeds.
        if setting in named:
            setting = f"{setting} #{len(named) + 1}"
        named[setting] = solver
    return named


def _environment(runner: Runner, device: Any) -> str:
    where = "a dask cluster" if runner.client else "this machine"
    used = f"device {device}" if device else counted(runner.n_slots, "thread")
    return f"Machine: {machine()}. The fits used {used} of {where}. Versions: {versions()}."


def kernel_in_words(kernel: Kernel) -> str:
    if kernel.distance_name:
        return f"{kernel.distance_name} distance"
    if hasattr(kernel, "n_neighbors"):
        return f"diffusion kernel, {kernel.n_neighbors} neighbours"
    gamma = f", gamma {kernel.gamma:.3g}" if hasattr(kernel, "gamma") else ""
    return f"{kernel_name(kernel) or 'custom'} kernel{gamma}"
