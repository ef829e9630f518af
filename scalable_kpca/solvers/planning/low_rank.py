"""Plans for the routes that replace the kernel by finitely many features."""

from dataclasses import replace

import numpy as np

from ..krylov import SPARE_COMPONENTS, block_size
from . import forecasts
from .arithmetic import back_end, basic_schedule, precision
from .schedule import LandmarkChoice, LowRankRequest, LowRankSchedule, Plan
from .workload import Workload

# The importance sample may cost as much as so many passes, depending on what it is for.
STATING_PASSES = 0.15
CORRECTING_PASSES = 0.5
# Beyond a sample of this cost, more landmarks are the cheaper way to a smaller error.
_FORECAST_PASSES = 3
# The pass draws twice the rows that may be used, because it must draw them blindly.
_DRAWN_COST_FACTOR = 4
# However short a pass is, its sample is sized as if it took this long.
_SHORTEST_PASS_NS = 1e7

# A sample needs so many rows for each vector, and gets more if they are affordable.
_NEEDED_ROWS_PER_VECTOR = 10
_WANTED_ROWS_PER_VECTOR = 25
# So many rows are always enough to meet that need.
_ENOUGH_ROWS = 1000
# So many rows are normalized whatever it costs.
_LEAST_NORMALIZED_ROWS = 2000
_MOST_SAMPLE_ROWS = 100_000
# Above this share of the rows, taking them all costs little more and needs no drawing.
_NEARLY_ALL = 0.7
# Rayleigh-Ritz holds so many copies of a sampled row, and of the vectors' values at it.
_ROW_COPIES = 3
_VECTOR_COPIES = 5

# Rows with so many columns are sampled in groups, up to so many landmarks for each column.
_LONG_ROW_COLUMNS = 100
_GROUPED_RANK_PER_COLUMN = 5
_LEAST_GROUP_ROWS = 250
_MOST_GROUP_ROWS = 8000
# A group's task holds so many copies of its rows and their features.
_GROUP_COPIES = 2
# It may take this share of the spare memory, so that two such tasks can always run at once.
_GROUP_MEMORY_SHARE = 1 / 8
# The features that a pass keeps for the groups may take this share.
_KEPT_SHARE = 1 / 4

# The search for missed components holds about so many bytes for each pair of its rows.
_RESIDUAL_PAIR_BYTES = 100
_LEAST_RESIDUAL_ROWS = 64
_MOST_RESIDUAL_ROWS = 1000

# A landmark rule is given so many candidates for each landmark, within limits.
_CANDIDATES_PER_LANDMARK = 10
_LEAST_CANDIDATES_PER_LANDMARK = 2
_LEAST_CANDIDATES = 2000
_MOST_SPARE_CANDIDATES = 10_000
# RPCholesky takes no more candidates than leave its factor with so many entries.
_MOST_FACTOR_ENTRIES = 8_000_000
# By these pairings, a mean of sparse rows is still near to them.
_AVERAGED_WHEN_SPARSE = "sqeuclidean", "cosine", "tanimoto"
# The least-squares fit of an indefinite kernel takes as long as so many Cholesky factors.
_INDEFINITE_FACTORINGS = 200
# Landmarks that do not fit in memory are cut by this factor, until they do.
_SHRINK = 0.9

# So many rows give the leading axes of a scatter matrix to a few per cent.
_GUESS_ROWS = 8000
# It is taken for so many of the first features, or for so many blocks of them if that is more.
_GUESS_RANK = 1024
_GUESS_BLOCKS = 8
# Solving the guess, and correcting it, takes as long as so many products with a block.
_GUESS_PRODUCTS = 100
# A larger guess may take this share of all the rows.
_GUESS_SHARE = 1 / 25
# The iterative method usually takes so many passes, and more where there are more components.
_USUAL_ITERATIONS = 1.3
_ITERATIONS_PER_COMPONENT = 1 / 50
# The features must span so many blocks of vectors for iteration to be of use.
_LEAST_BLOCKS = 3
# The covariance method is the more exact, and is taken whenever it is quicker than this.
_NOT_WORTH_SAVING_NS = 3e8
# A fit makes each row's features so many times: to fit, correct and score. Preparing one of the
# row's values takes numpy about as long as making a feature does.
_EVALUATIONS = 3


def plan_low_rank(work: Workload, request: LowRankRequest) -> Plan:
    rank = request.rank
    sizes = _sizes(work, request)
    scoring_ns = forecasts.pass_ns(work, work.n_rows * rank, work.n_components)
    if sizes.method == "iterative":
        nanoseconds = _iterative_ns(work, rank) + scoring_ns
    else:
        nanoseconds = _covariance_ns(work, rank) + scoring_ns
    if request.landmark_rule and rank < work.n_rows:
        nanoseconds += _landmark_ns(work, rank)
    chosen = back_end(work, _EVALUATIONS * work.n_rows * (rank + work.row_values))
    schedule = replace(basic_schedule(work, request.route, chosen), low_rank=sizes)
    memory = _memory(work, rank, request.landmark_rule)
    return Plan(request.route, memory, 1, nanoseconds, schedule=schedule)


def plan_fourier(work: Workload, request: LowRankRequest) -> Plan:
    plan = plan_low_rank(work, request)
    # There is a frequency for each pair of features, and it is dense even if the rows are not.
    frequency_bytes = forecasts.vector_bytes(1, work.n_columns)
    memory = plan.memory + forecasts.points_bytes(request.rank / 2, frequency_bytes)
    return plan._replace(memory=memory)


def _sizes(work: Workload, request: LowRankRequest) -> LowRankSchedule:
    rank = request.rank
    is_grouped = request.has_landmarks and _suits_groups(work, rank)
    budgets = request.first_sample_passes, request.most_sample_passes, _FORECAST_PASSES
    if is_grouped:
        drawn = _grouped_rows(work, rank, request.first_sample_passes)
        first, most, forecast = (_group_size(work, rank, drawn, each) for each in budgets)
    else:
        first, most, forecast = (sample_rows(work, rank, each) for each in budgets)
        drawn = most
        if first < most:
            drawn = sample_rows(work, rank, _DRAWN_COST_FACTOR * request.most_sample_passes)
    # With the features of every row needed anyway, their whole scatter matrix costs little more.
    uses_all_features = is_grouped and drawn == work.n_rows and request.method != "iterative"
    iterates = not uses_all_features and _iterates(work, rank, request.method)
    return LowRankSchedule(
        rank=rank,
        most_rank=max(rank, request.most_rank),
        landmark_rule=request.landmark_rule,
        method="iterative" if iterates else "covariance",
        guess_rows=_guess_rows(work, rank) if iterates else 0,
        guess_rank=_guess_rank(work, rank) if iterates else 0,
        drawn_rows=drawn,
        is_grouped=is_grouped,
        keeps_features=uses_all_features and _can_keep_features(work, rank),
        first_partners=first,
        most_partners=most,
        forecast_partners=forecast,
        residual_rows=residual_rows(work),
        exact_fallback=request.exact_fallback_ns is not None,
        request=request,
    )


def has_axis_landmarks(work: Workload) -> bool:
    """Whether the rows are wide, and there is room for the d x d scatter matrix of their axes."""
    return work.is_wide and 2 * forecasts.scatter_bytes(work.n_columns) < work.spare_bytes


def landmark_rule(work: Workload) -> LandmarkChoice:
    kernel = work.kernel
    if has_axis_landmarks(work):
        return "axes"
    # Sparse rows share few columns, so only their means span the linear term of a profile of x·y.
    if work.is_sparse and kernel.pairing == "dot":
        return "kmeans"
    if not kernel.positive_definite:
        return "uniform"
    # A mean of rows is a good landmark only if the kernel still links it to them.
    if work.is_narrow:
        return "rpcholesky"
    if work.is_sparse:
        return "kmeans" if kernel.pairing in _AVERAGED_WHEN_SPARSE else "rpcholesky"
    return "kmeans" if kernel.is_radial else "rpcholesky"


def candidate_rows(work: Workload, count: int, rule: LandmarkChoice) -> int:
    """The number of rows among which a rule chooses `count` landmarks."""
    if rule == "uniform":
        return work.sample_rows(count, least=count)
    least = _LEAST_CANDIDATES_PER_LANDMARK * count
    wanted = max(_CANDIDATES_PER_LANDMARK * count, _LEAST_CANDIDATES)
    if rule == "rpcholesky":
        most = max(_MOST_FACTOR_ENTRIES // max(count, 1), least)
    else:
        most = count + _MOST_SPARE_CANDIDATES
    return work.sample_rows(min(wanted, most), least)


def most_landmarks(work: Workload, wanted: int) -> int:
    """The most landmarks, up to `wanted`, that fit in memory. It is 0 if none do."""
    rule = landmark_rule(work)
    while wanted and _memory(work, min(wanted, work.n_rows), rule) > work.spare_bytes:
        wanted = int(_SHRINK * wanted)
    return wanted


def _landmark_ns(work: Workload, rank: int) -> float:
    """The time to choose and factor the landmarks, and to correct their fit."""
    choosing = 2 * candidate_rows(work, rank, landmark_rule(work)) * rank * work.value_ns
    correcting = forecasts.pass_ns(work, work.n_rows * rank, 2 * work.n_components)
    if has_axis_landmarks(work):
        choosing += forecasts.pca_ns(work) / 2
    factoring = forecasts.factoring_ns(rank)
    if not work.kernel.positive_definite:
        factoring *= _INDEFINITE_FACTORINGS
    return choosing + factoring + correcting


def _memory(work: Workload, rank: int, rule: LandmarkChoice | None) -> float:
    fitting = forecasts.scatter_bytes(rank) + forecasts.points_bytes(rank, work.row_bytes)
    if rule is None or rank >= work.n_rows:
        return fitting
    n_candidates = candidate_rows(work, rank, rule)
    choosing = max(forecasts.points_bytes(n_candidates, work.row_bytes), forecasts.pool_bytes(work))
    if rule == "rpcholesky":
        choosing += forecasts.vector_bytes(n_candidates, rank)
    if rule == "axes":
        choosing = max(choosing, forecasts.scatter_bytes(work.n_columns))
    return max(fitting, choosing)


def _iterates(work: Workload, rank: int, method: str) -> bool:
    """It goes by the shapes alone, so that chunking and memory cannot change the answer."""
    has_room = rank >= _LEAST_BLOCKS * block_size(work.n_components)
    if not (work.kernel.positive_definite and has_room):
        return False
    if method != "auto":
        return method == "iterative"
    return _covariance_ns(work, rank) > max(_iterative_ns(work, rank), _NOT_WORTH_SAVING_NS)


def _guess_rank(work: Workload, rank: int) -> int:
    """Among wide rows, the last features have as much variance as the others."""
    wanted = max(_GUESS_RANK, _GUESS_BLOCKS * block_size(work.n_components))
    return rank if work.is_wide else min(rank, wanted)


def _guess_rows(work: Workload, rank: int) -> int:
    wanted = max(_GUESS_ROWS, int(_GUESS_SHARE * work.n_rows))
    return work.sample_rows(wanted, least=2 * rank)


def _covariance_ns(work: Workload, rank: int) -> float:
    count = min(work.n_components, rank)
    return forecasts.scatter_ns(work, work.n_rows, rank) + forecasts.eigh_ns(rank, count)


def _iterative_ns(work: Workload, rank: int) -> float:
    n_passes = _USUAL_ITERATIONS + _ITERATIONS_PER_COMPONENT * work.n_components
    one_pass = forecasts.pass_ns(work, work.n_rows * rank, 2 * block_size(work.n_components) + 2)
    n_guessed = _guess_rank(work, rank)
    guessing = forecasts.scatter_ns(work, _guess_rows(work, rank), n_guessed)
    guessing += forecasts.eigh_ns(n_guessed, n_guessed)
    guessing += _GUESS_PRODUCTS * block_size(work.n_components) * forecasts.normalizing_ns(rank)
    return guessing + n_passes * one_pass


def sample_rows(work: Workload, rank: int, n_passes: float) -> int:
    """As many rows n as make Rayleigh-Ritz cost about so many passes: n² / 2 ≈ passes · N m."""
    n_vectors = 2 * work.n_components + SPARE_COMPONENTS
    one_pass = forecasts.pass_ns(work, work.n_rows * rank, n_vectors / 2)
    budget = n_passes * max(one_pass, _SHORTEST_PASS_NS)
    by_pairs = np.sqrt(2 * budget / forecasts.pass_ns(work, 1, 2 * n_vectors))
    by_normalizing = max(budget / forecasts.normalizing_ns(max(rank, 1)), _LEAST_NORMALIZED_ROWS)
    # Later components lie on ever fewer rows, and each of them must be seen.
    n_seen = work.n_components if work.tolerances.wants_only_variance else n_vectors
    by_components = _WANTED_ROWS_PER_VECTOR * min(1, 2 * n_passes) * n_seen
    count = min(max(min(by_pairs, by_normalizing), by_components), _MOST_SAMPLE_ROWS)
    if count > _NEARLY_ALL * work.n_rows:
        count = work.n_rows

    row_bytes = _ROW_COPIES * work.row_bytes + forecasts.vector_bytes(_VECTOR_COPIES, n_vectors)
    by_memory = (work.spare_bytes - forecasts.scatter_bytes(rank)) / 2 / row_bytes
    needed = min(_NEEDED_ROWS_PER_VECTOR * n_vectors, _ENOUGH_ROWS)
    return min(int(max(min(count, by_memory), needed)), work.n_rows)


def has_long_rows(work: Workload) -> bool:
    """Whether a kernel value's cost lies in its many dense columns."""
    is_dense = work.kernel.has_coordinates and not work.is_sparse
    return is_dense and work.n_columns >= _LONG_ROW_COLUMNS


def _suits_groups(work: Workload, rank: int) -> bool:
    """Groups need the features of many rows, so those must not be far dearer than a pair is."""
    return has_long_rows(work) and rank <= _GROUPED_RANK_PER_COLUMN * work.n_columns


def _can_keep_features(work: Workload, rank: int) -> bool:
    kept_bytes = work.n_rows * rank * precision(work).itemsize
    # The pass writes them into an array of this process, which a resumed one would lack.
    if work.is_on_cluster or work.has_device or work.has_checkpoint:
        return False
    return work.is_in_memory and kept_bytes < _KEPT_SHARE * work.spare_bytes


def _grouped_rows(work: Workload, rank: int, n_passes: float) -> int:
    """As many rows as have features that cost about twice so many passes."""
    count = min(2 * n_passes * work.n_rows, _MOST_SAMPLE_ROWS)
    n_vectors = 2 * work.n_components + SPARE_COMPONENTS
    row_bytes = forecasts.vector_bytes(_VECTOR_COPIES, n_vectors)
    if count < work.n_rows or not work.is_in_memory:
        row_bytes += 2 * work.row_values * work.dtype.itemsize
    by_memory = (work.spare_bytes - forecasts.scatter_bytes(rank)) / 2 / row_bytes
    return min(max(int(min(count, by_memory)), sample_rows(work, rank, n_passes)), work.n_rows)


def _group_size(work: Workload, rank: int, n_drawn: int, n_passes: float) -> int:
    """As many partners b as make the pairs cost about so many passes: n b / 2 ≈ passes · N m."""
    wanted = max(2 * n_passes * work.n_rows * rank / n_drawn, _LEAST_GROUP_ROWS)
    row_bytes = _GROUP_COPIES * (work.row_bytes + forecasts.vector_bytes(1, rank))
    by_memory = max(_GROUP_MEMORY_SHARE * work.spare_bytes / row_bytes, _LEAST_GROUP_ROWS)
    most = min(by_memory, _MOST_GROUP_ROWS, n_drawn)
    return int(most if wanted > _NEARLY_ALL * most else wanted)


def residual_rows(work: Workload) -> int:
    """The most rows whose whole kernel matrix is quick to make, and fits in memory."""
    by_time = 2 * _SHORTEST_PASS_NS / max(work.value_ns, 1)
    by_memory = work.spare_bytes / _RESIDUAL_PAIR_BYTES
    affordable = np.sqrt(min(by_time, by_memory))
    return int(np.clip(affordable, _LEAST_RESIDUAL_ROWS, _MOST_RESIDUAL_ROWS))
