"""From flags to an estimator, and advice on its settings."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np

from ...data.moments import Moments
from ...estimators.kernel_pca import KernelPCA
from ...estimators.novelty import NoveltyDetector
from ...io.dataset import Dataset
from ...io.preparing.targets import target_at
from ...kernels import Distance
from ..job import Job
from ..printing import note

_UNEVEN_SCALES = 30


def make_estimator(job: Job, **more: Any) -> KernelPCA:
    args = job.args
    kernel = {name: getattr(args, name) for name in ("kernel", "gamma", "degree", "coef0")}
    if args.distance:
        kernel = {"kernel": Distance(args.distance)}
    return KernelPCA(
        args.components,
        kernel_params={"nu": args.nu} if args.kernel == "matern" else None,
        standardize=args.standardize,
        random_state=args.seed,
        **kernel | job.options | more,
    )


def suggest_scaling(args: Namespace, columns: Moments, dataset: Dataset) -> None:
    deviation = np.sqrt(columns.variance)
    if args.standardize or args.distance or dataset.rows.is_sparse or not deviation.any():
        return
    # A few nearly constant columns, such as an image's corners, are no reason to rescale.
    ratio = deviation.max() / np.quantile(deviation[deviation > 0], 0.25, method="lower")
    if ratio > _UNEVEN_SCALES:
        note(
            f"Column scales differ by a factor of {ratio:,.0f}, so "
            f"{dataset.names[deviation.argmax()]!r} outweighs the small ones. "
            "Consider --standardize."
        )


def target_options(job: Job, dataset: Dataset) -> dict[str, Any]:
    """Those of `tune` and `compare`, which fetch the target's values for the rows they sample."""
    fetcher = partial(target_at, dataset, job.read_options(), job.runner)
    return {"y": fetcher if dataset.roles.target else None, "scoring": job.args.scoring}


def inner(fitted: KernelPCA | NoveltyDetector) -> KernelPCA:
    return fitted.estimator_ if isinstance(fitted, NoveltyDetector) else fitted
