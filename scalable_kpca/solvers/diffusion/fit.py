"""The components of the diffusion kernel. Its features are explicit, so nothing is approximated."""

import numpy as np

from ...data.arrays import FLOAT64, TINY, Matrix, dense, epsilon
from ...errors import KernelWarning, warn
from ...operators.projection import Projection
from ...operators.walk.features import WalkFeatures, flows_of
from ...operators.walk.passes import all_flows, all_steps
from ..driver import Steps
from ..problem import Problem
from ..solution import Solution
from .landmarks import choose_landmarks
from .spectrum import Spectrum, spectrum_of
from .strays import kept_landmarks

# The walk's eigenvalues are at most 1, and are rounded by about so much.
_ROUNDING = 32 * epsilon(FLOAT64)
# A smaller eigenvalue than this counts as zero.
_NULL = 1e-10
# So many leading components are kept free of strays.
_MOST_GUARDED = 10
# One pass is enough, unless strays that the sample lacks have gathered on a landmark.
_MOST_PASSES = 4
_MOST_LISTED_GROUPS = 10


def diffusion_map(problem: Problem) -> Steps[Solution]:
    assert problem.schedule and problem.schedule.walk
    matrix = problem.matrix
    landmarks, n_sampled = choose_landmarks(matrix, problem.schedule.walk)
    steps = None
    for _ in range(_MOST_PASSES):
        landmarks = yield landmarks
        features = WalkFeatures(problem.kernel, landmarks)
        if problem.schedule.walk.keeps_steps:
            steps = all_steps(matrix, features)
            flows = dense(flows_of(steps, matrix.rows.relative_weights(matrix.runner)))
        else:
            flows = all_flows(matrix, features)
        spectrum = spectrum_of(flows)
        is_kept = kept_landmarks(features, spectrum, n_sampled, _MOST_GUARDED)
        if is_kept.all():
            break
        landmarks = landmarks[is_kept]
    return _solution(problem, features, spectrum, steps)


def _solution(
    problem: Problem, features: WalkFeatures, spectrum: Spectrum, steps: Matrix | None
) -> Solution:
    total_weight = problem.n_samples * problem.rows.mean_weight
    sizes = tuple(float(f"{size:.9g}") for size in total_weight * spectrum.group_shares)
    if len(sizes) > 1:
        _warn_of_groups(sizes)

    all_values = np.where(spectrum.values > _NULL, spectrum.values, 0)
    # Further components spare a fraction of the variance another fit, but their scores take room.
    values = all_values if steps is None else all_values[: problem.n_components]
    eigenvalues = problem.n_samples * values
    # The kernel is the inner product of z / √shares, so an axis has that factor too.
    axes = spectrum.vectors[:, : len(values)] * np.sqrt(eigenvalues / spectrum.shares[:, None])
    # The mean of k(x, y) over the rows y is 1 for any x, and every score has the mean 0 already.
    projection = Projection(features, axes, np.zeros(len(values)), np.ones(features.rank), 1.0)
    return Solution(
        eigenvalues,
        projection,
        products=None if steps is None else steps @ axes,
        estimated_error=_ROUNDING,
        score_error=_ROUNDING,
        trace=float(problem.n_samples * all_values.sum()),
        rounding_errors=np.where(values > 0, _ROUNDING / np.maximum(values, TINY), 0),
        groups=sizes,
    )


def _warn_of_groups(sizes: tuple[float, ...]) -> None:
    listed = [f"{size:,.9g}" for size in sizes[:_MOST_LISTED_GROUPS]]
    if len(sizes) > _MOST_LISTED_GROUPS:
        listed.append("fewer")
    leading = (
        "component only tells" if len(sizes) == 2 else f"{len(sizes) - 1} components only tell"
    )
    warn(
        f"The diffusion kernel's walk cannot cross between {len(sizes)} groups, of "
        f"{', '.join(listed[:-1])} and {listed[-1]} rows. The first {leading} them apart. To see "
        "inside them, draw later components or fit each group alone. To join them, raise "
        "n_neighbors.",
        KernelWarning,
    )
