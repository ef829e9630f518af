"""From a model file to a fitted estimator."""

from os import PathLike

from ..model.file import damaged, read_model
from ..storage.locations import locate
from .kernel_pca import KernelPCA, restored
from .novelty import NoveltyDetector, detector_around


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
        estimator = restored(saved)
        entry = saved.detector
        return estimator if entry is None else detector_around(estimator, entry)
    except (TypeError, KeyError, ValueError, AttributeError) as error:
        raise damaged(locate(path), error) from error
