"""From a model file to a fitted estimator."""

from os import PathLike
from pathlib import Path

import numpy as np

from .estimator import KernelPCA
from .files.model_file import damaged, read_model
from .novelty import NoveltyDetector


def load(path: str | PathLike[str]) -> KernelPCA | NoveltyDetector:
    """Open a file written by `save` or `kpca fit`. No code in the file is ever run.

    Raises
    ------
    ModelFileError
        If the file is damaged, foreign, too large for this machine, or from a newer release.
    """
    saved = read_model(Path(path))
    try:
        estimator = KernelPCA(**saved.parameters)
        estimator._adopt(saved.model)
        estimator.n_features_in_ = len(saved.model.columns.mean)
        if saved.column_names is not None:
            estimator.feature_names_in_ = np.array(saved.column_names, dtype=object)
        if (entry := saved.detector) is None:
            return estimator
        detector = NoveltyDetector._around(estimator, **entry["parameters"])
        detector._limit = float(entry["threshold"]), entry["normal_rows"]
    except (TypeError, KeyError, ValueError) as error:
        raise damaged(Path(path), error) from error
    return detector
