"""What the planner gives: the choices of a fit, and a forecast of what they will cost."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, NamedTuple

from ...accuracy.tolerances import Tolerances

BackEnd = Literal["numpy", "compiled", "torch"]
Kept = Literal["nothing", "tiles", "matrix", "factor"]
LandmarkChoice = Literal["kmeans", "axes", "rpcholesky", "uniform", "custom"]


@dataclass(frozen=True)
class StartSchedule:
    """The Nyström fit from which block Lanczos starts.

    Attributes
    ----------
    start_landmarks : int
        With 0, the start is random.
    landmark_rule : str
    preconditioner_vectors : int
        The fit gives so many eigenvectors beyond the first block.
    checked_rows : int
        At most so many rows are searched for a component that the fit misses.
    """

    start_landmarks: int
    landmark_rule: LandmarkChoice
    preconditioner_vectors: int
    checked_rows: int


@dataclass(frozen=True)
class KrylovSchedule:
    """The sizes of a Lanczos iteration.

    Attributes
    ----------
    block_width : int
        One pass multiplies so many vectors.
    basis_vectors : int
        The iteration restarts when its basis has so many.
    most_iterations : int
    kept, kept_bytes
        What is kept of the Gram matrix from pass to pass, and the memory that it may take.
    vectors_per_check : int
        Convergence is checked whenever so many more vectors have been multiplied.
    may_use_float32 : bool
        Whether the start, and any pass that keeps nothing, may run in float32.
    dense_fallback : bool
        Whether the dense solver takes over, if the iteration has not converged.
    start : StartSchedule or None
    """

    block_width: int
    basis_vectors: int
    most_iterations: int
    kept: Kept
    kept_bytes: int
    vectors_per_check: int = 1
    may_use_float32: bool = False
    dense_fallback: bool = False
    start: StartSchedule | None = None


@dataclass(frozen=True)
class LowRankRequest:
    """What an approximate solver asks the planner for.

    Attributes
    ----------
    route : str
    rank : int
        The number of landmarks or features.
    method : str
        The solver's option of that name.
    first_sample_passes, most_sample_passes : float
        The sample that corrects and judges the fit may cost as much as so many passes: at first,
        and after it has been enlarged.
    has_landmarks : bool
        Whether the features are kernel values at landmarks.
    landmark_rule : str or None
        It is None if there are no landmarks to choose.
    most_rank : int
        The fit may grow to so many landmarks. With 0 it keeps its size.
    exact_fallback_ns : float or None
        The time of the exact fit that may take over, if there is one.
    """

    route: str
    rank: int
    method: str
    first_sample_passes: float
    most_sample_passes: float
    has_landmarks: bool = False
    landmark_rule: LandmarkChoice | None = None
    most_rank: int = 0
    exact_fallback_ns: float | None = None


@dataclass(frozen=True)
class LowRankSchedule:
    """The sizes of an approximate fit.

    Attributes
    ----------
    rank, most_rank, landmark_rule
        These are as in `LowRankRequest`.
    method : {"covariance", "iterative"}
    guess_rows, guess_rank : int
        The iterative method guesses the scatter matrix from so many rows and features.
    drawn_rows : int
        The pass draws an importance sample of so many rows.
    is_grouped : bool
        Whether Rayleigh-Ritz takes all those rows, in random groups. If not, it takes one group.
    keeps_features : bool
        Whether the pass keeps the features of every row for those groups.
    first_partners, most_partners : int
        A group has so many rows: at first, and after any enlargement.
    forecast_partners : int
        If groups of this size would still be too noisy, more landmarks are the cheaper cure.
    residual_rows : int
        At most so many rows are searched for components that the features miss.
    exact_fallback : bool
        Whether an exact fit takes over, if the tolerance is out of reach.
    request : LowRankRequest
        A fit that grows asks again, with a larger rank.
    """

    rank: int
    most_rank: int
    landmark_rule: LandmarkChoice | None
    method: Literal["covariance", "iterative"]
    guess_rows: int
    guess_rank: int
    drawn_rows: int
    is_grouped: bool
    keeps_features: bool
    first_partners: int
    most_partners: int
    forecast_partners: int
    residual_rows: int
    exact_fallback: bool
    request: LowRankRequest = field(repr=False)


@dataclass(frozen=True)
class WalkSchedule:
    """The sizes of a fit with the diffusion kernel.

    Attributes
    ----------
    most_landmarks : int
        Repeated rows and stray rows leave fewer.
    sampled_rows : int
        The landmarks are k-means centres of so many rows.
    rough_rows : int
        The first steps of k-means, and the search for strays, take only about so many of those.
    keeps_steps : bool
        Whether the pass keeps each row's steps, so that the scores need no second one.
    """

    most_landmarks: int
    sampled_rows: int
    rough_rows: int
    keeps_steps: bool


@dataclass(frozen=True)
class Schedule:
    """Every choice that the planner has made for a fit.

    Attributes
    ----------
    route : str
        The name of the solver that runs.
    back_end : str or None
        It is None for a user's own solver. Each of its passes then goes by its own length.
    precision : {"float32", "float64"}
        Kernel values are computed in this type.
    tolerances : Tolerances
    is_tol_default : bool
        Whether the user named no accuracy, so that the tolerance is the default of `auto`.
    reason : str
        It says why this route was taken.
    in_child_process : bool
        Whether LAPACK will take so long that it must run where it can be interrupted.
    dense_method : {"bisection", "divide and conquer"} or None
        How the dense solver finds the eigenpairs of its tridiagonal matrix.
    krylov, low_rank, walk
        A route has the one of these that it needs.
    """

    route: str
    back_end: BackEnd | None
    precision: str
    tolerances: Tolerances
    is_tol_default: bool = field(default=False, repr=False)
    reason: str = "It was asked for by name."
    in_child_process: bool = False
    dense_method: Literal["bisection", "divide and conquer"] | None = None
    krylov: KrylovSchedule | None = None
    low_rank: LowRankSchedule | None = None
    walk: WalkSchedule | None = None

    def summary(self) -> dict[str, Any]:
        """All of it as one flat table, for `--dry-run`."""
        return _flattened(self)


def _flattened(part: Any) -> dict[str, Any]:
    table = {}
    for each in fields(part):
        value = getattr(part, each.name)
        if value is None or not each.repr:
            continue
        if is_dataclass(value):
            table.update(_flattened(value))
        else:
            table[each.name] = value
    return table


class Plan(NamedTuple):
    """What a solver expects to need.

    Attributes
    ----------
    solver : str
        The name of the solver that would run.
    memory : float
        The least bytes, beside those of running tasks. Beyond `memory_limit`, the fit is refused.
    passes : int
    nanoseconds : float
        On one core, in float64. `Problem.pass_cost` gives that of a pass.
    caveat : str
        What may make it take longer.
    schedule : Schedule or None
        The choices that a built-in solver will follow. Your own solver leaves it out.
    """

    solver: str
    memory: float
    passes: int
    nanoseconds: float
    caveat: str = ""
    schedule: Schedule | None = None

    def fits(self, spare_bytes: float) -> bool:
        return self.memory <= spare_bytes
