"""Estimating the error of a finished model, given what should be its training data."""

import numpy as np

from .accuracy import ErrorEstimate, estimate_error
from .engine.features import KernelFeatures
from .engine.moments import column_moments
from .engine.rows import Rows
from .engine.runner import Runner
from .errors import InputError
from .kernels.external import Precomputed
from .model import Model
from .problem import Problem
from .solvers.base import check_count


def _is_training_data(model: Model, rows: Rows, runner: Runner) -> bool:
    if rows.n_rows != model.n_samples:
        return False
    seen, fitted = column_moments(rows, runner), model.columns
    slack = 1e-5 * np.sqrt(fitted.variance) + 1e-7 * np.abs(fitted.mean)
    gaps = seen.mean - fitted.mean, np.sqrt(seen.variance) - np.sqrt(fitted.variance)
    return bool((np.abs(gaps) <= slack).all())


def assess(model: Model, rows: Rows, runner: Runner, seed: int, n_sampled: int) -> ErrorEstimate:
    n_sampled = max(check_count("n_rows", n_sampled), 50)
    if not _is_training_data(model, rows, runner):
        raise InputError(
            f"estimate_error needs the {model.n_samples:,} rows that the model was fitted on, and "
            "these are others. To judge new rows, use reconstruction_error."
        )
    features = model.projection.features
    if model.eigenvectors is not None and isinstance(features, KernelFeatures):
        rows = Rows.in_memory(features.points, runner)  # in the order of the eigenvectors
    elif isinstance(features.space.kernel, Precomputed):
        rows = rows.numbered()
    problem = Problem.for_fitted(rows, features.space, runner, seed)
    fit = (model.projection, model.eigenvalues, model.eigenvectors)
    return estimate_error(problem, *fit, n_sampled)
