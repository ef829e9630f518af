"""From flags to an estimator, and advice on its settings."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np

from ...data.moments import Moments
from ...errors import InputError
from ...estimators.kernel_pca import KernelPCA
from ...estimators.novelty import NoveltyDetector
from ...io.dataset import Dataset
from ...io.preparing.targets import target_at
from ...kernels import Diffusion, Distance
from ..invocation import Invocation
from ..printing import note

_USUAL_COMPONENTS = 10
# --standardize is suggested if the widest column is so many times as wide as a narrow one.
_UNEVEN_SCALE_RATIO = 30
# A few nearly constant columns, such as an image's corners, are no reason to rescale. So the narrow
# column is the one at this quantile.
_NARROW_QUANTILE = 0.25


def _diffusion(args: Namespace) -> Diffusion:
    kernel = Diffusion(args.landmarks)
    if args.neighbors:
        kernel.set_params(n_neighbors=args.neighbors)
    if args.landmarks and args.landmarks <= kernel.n_neighbors:
        raise InputError(
            f"--landmarks {args.landmarks} must be more than --neighbors, which is "
            f"{kernel.n_neighbors}. Raise the one, or lower the other."
        )
    return kernel


def make_estimator(invocation: Invocation, **more: Any) -> KernelPCA:
    args = invocation.args
    kernel: dict[str, Any]
    if args.distance:
        kernel = {"kernel": Distance(args.distance)}
    elif args.kernel == "diffusion":
        kernel = {"kernel": _diffusion(args)}
    else:
        kernel = {name: getattr(args, name) for name in ("kernel", "gamma", "degree", "coef0")}
    options = kernel | invocation.options | more
    return KernelPCA(
        args.components or _USUAL_COMPONENTS,
        kernel_params={"nu": args.nu} if args.kernel == "matern" else None,
        standardize=args.standardize,
        random_state=args.seed,
        **options,
    )


def suggest_scaling(args: Namespace, columns: Moments, dataset: Dataset) -> None:
    deviation = np.sqrt(columns.variance)
    if args.standardize or args.distance or dataset.rows.is_sparse or not deviation.any():
        return
    narrow = np.quantile(deviation[deviation > 0], _NARROW_QUANTILE, method="lower")
    ratio = deviation.max() / narrow
    if ratio > _UNEVEN_SCALE_RATIO:
        note(
            f"Column scales differ by a factor of {ratio:,.0f}, so "
            f"{dataset.names[deviation.argmax()]!r} outweighs the small ones. "
            "Consider --standardize."
        )


def target_options(invocation: Invocation, dataset: Dataset) -> dict[str, Any]:
    """The arguments by which `tune` and `compare` fetch the target of the rows that they sample."""
    fetcher = partial(target_at, dataset, invocation.read_options(), invocation.runner)
    return {"y": fetcher if dataset.roles.target else None, "scoring": invocation.args.scoring}


def inner(fitted: KernelPCA | NoveltyDetector) -> KernelPCA:
    """The KernelPCA inside a detector, or the model itself if it is no detector."""
    return fitted.estimator_ if isinstance(fitted, NoveltyDetector) else fitted
