"""From a model file to a fitted estimator."""

from os import PathLike

import numpy as np

from ..model.file import Saved, damaged, read_model
from ..storage.locations import locate
from .kernel_pca import KernelPCA
from .novelty import NoveltyDetector, detector_around
from .state import set_model


def load(path: str | PathLike[str]) -> KernelPCA | NoveltyDetector:
    """Open a file or a URL written by `save` or `kpca fit`. No code in the file is ever run.

    Raises
    ------
    ModelFileError
        If the file is damaged, foreign, too large for this machine, or from a newer release.

    Returns
    -------
    KernelPCA or NoveltyDetector
        Whichever was saved, fitted.

    Examples
    --------
    >>> kpca.save("wine.kpca")
    >>> load("wine.kpca").n_components_
    3
    """
    saved = read_model(locate(path))
    try:
        estimator = _restored(saved)
        if saved.detector is None:
            return estimator
        return detector_around(estimator, saved.detector)
    except (TypeError, KeyError, ValueError, AttributeError) as error:
        raise damaged(locate(path), error) from error


def _restored(saved: Saved) -> KernelPCA:
    estimator = KernelPCA(**saved.parameters)
    set_model(estimator, saved.model)
    estimator.n_features_in_ = len(saved.model.columns.mean)
    if saved.column_names is not None:
        estimator.feature_names_in_ = np.array(saved.column_names, dtype=object)
    return estimator
