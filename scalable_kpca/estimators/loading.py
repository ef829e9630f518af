"""From a model file to a fitted estimator."""

from os import PathLike
from pathlib import Path

from ..model.file import damaged, read_model
from .kernel_pca import KernelPCA, restored
from .novelty import NoveltyDetector, detector_around


def load(path: str | PathLike[str]) -> KernelPCA | NoveltyDetector:
    """Open a file written by `save` or `kpca fit`. No code in the file is ever run.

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
    saved = read_model(Path(path))
    try:
        estimator, entry = restored(saved), saved.detector
        return estimator if entry is None else detector_around(estimator, entry)
    except (TypeError, KeyError, ValueError, AttributeError) as error:
        raise damaged(Path(path), error) from error
