"""A fit from start to end."""

from typing import NamedTuple

from ...data.arrays import Array
from ...data.rows import Rows
from ...data.sample import Sample
from ...parallel.runner import Runner
from ...solvers.planning.schedule import Plan
from ...solvers.registry import checked_plan
from ...storage.locations import Location
from ..fitted import Model
from .description import Description, describe
from .finishing.finish import finish
from .finishing.training_scores import ScoreRequest
from .probe import pose
from .settings import Settings
from .solving import first_attempt, solve


class Fit(NamedTuple):
    model: Model
    scores: Array | None  # The training rows' scores are here if they were wanted, or cost nothing.
    sample: Sample


def fit_model(
    settings: Settings,
    rows: Rows,
    weights: Rows | None,
    runner: Runner,
    checkpoint: Location | None,
    with_scores: ScoreRequest,
) -> Fit:
    data = describe(settings, rows, runner, checkpoint, weights)
    problem = pose(settings, data)
    solved = solve(settings, problem)
    # Rows of weight 0 are not in the problem, so their scores must come from `transform`.
    has_all_rows = problem.n_samples == rows.n_rows
    model, scores = finish(settings, data, solved, with_scores if has_all_rows else False)
    data.matrix.kernel.base.remember(None)  # This frees a slow kernel's table of values.
    return Fit(model, scores if has_all_rows else None, data.matrix.sample)


def plan_fit(
    settings: Settings, rows: Rows, weights: Rows | None, runner: Runner
) -> tuple[Plan, Description]:
    """What a fit would do and need, without doing it."""
    data = describe(settings, rows, runner, weights=weights)
    problem = first_attempt(settings, pose(settings, data))
    return checked_plan(settings.solver, problem), data
