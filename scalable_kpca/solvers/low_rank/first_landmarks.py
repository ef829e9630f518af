"""The landmarks with which a fit begins, by whichever rule the schedule names."""

from ..problem import Problem
from .fit import low_rank_sizes
from .kmeans import KMeans
from .landmarks import LandmarkRule, RPCholesky, Uniform
from .normalization import Landmarks
from .wide import AxesAndCentres

_RULES: dict[str, type[LandmarkRule]] = {
    "kmeans": KMeans,
    "rpcholesky": RPCholesky,
    "uniform": Uniform,
    "axes": AxesAndCentres,
}


def rule_named(name: str) -> LandmarkRule:
    return _RULES[name]()


def chosen_landmarks(problem: Problem, rule: LandmarkRule, count: int) -> Landmarks:
    if count == problem.n_samples:
        return Landmarks.of(problem, problem.matrix.sample.everything().copy())
    return Landmarks.of(problem, rule.chosen(problem, rule.candidates(problem, count), count))


def first_landmarks(problem: Problem) -> tuple[Landmarks, LandmarkRule]:
    """The landmarks that the schedule calls for, and the rule that chose them."""
    sizes = low_rank_sizes(problem)
    assert sizes.landmark_rule
    rule = rule_named(sizes.landmark_rule)
    return chosen_landmarks(problem, rule, sizes.rank), rule
