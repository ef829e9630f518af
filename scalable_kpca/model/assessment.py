"""Estimating the error of a finished model, given what should be its training data."""

import numpy as np

from ..accuracy.estimate import ErrorEstimate, estimate_error
from ..data.moments import column_moments
from ..data.rows import Rows
from ..errors import InputError, check_count
from ..operators.features import KernelFeatures
from ..operators.matrix import KernelMatrix
from ..parallel.runner import Runner
from .fitted import Model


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
    else:
        rows = features.kernel.base.training_rows(rows)
    matrix = KernelMatrix.of(rows, features.kernel, runner, seed)
    fit = (model.projection, model.eigenvalues, model.eigenvectors)
    return estimate_error(matrix, *fit, n_sampled)
