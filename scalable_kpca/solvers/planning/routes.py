"""The route that `auto` takes: that of the first rule in the table that applies."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ...accuracy.tolerances import Errors
from ...errors import SettingError
from . import forecasts
from .diffusion import plan_diffusion
from .exact import (
    DEFAULT_MAX_ITER,
    plan_block_lanczos,
    plan_dense,
    plan_lanczos,
    plan_pca,
    suits_pca,
)
from .low_rank import has_long_rows, landmark_rule, most_landmarks, plan_low_rank
from .schedule import Kept, LowRankRequest, LowRankSchedule, Plan
from .workload import Workload

# scikit-learn can fit about so many rows, and does so exactly.
EXACT_BY_DEFAULT_ROWS = 30_000
# This is far less than another sample of the same data would change an eigenvalue by.
DEFAULT_TOL = 1e-3

# The dense solver takes milliseconds on so many rows.
_ALWAYS_DENSE_ROWS = 300
# For each component that is wanted, it stays quicker than an iteration for so many rows more.
_ROWS_PER_DENSE_COMPONENT = 10
# Up to so many rows, Lanczos on the whole matrix is quicker than blocks and their Nyström start.
_WHOLE_MATRIX_ROWS = 6000
# From so many components on it stays quicker for twice the rows. Blocks then need many passes.
_MANY_COMPONENTS = 30
# Block Lanczos is given at least so many passes before the dense solver takes over.
_LEAST_PASSES = 20
# With fewer rows than these, the Gram matrix is as quick, and its solvers are the more usual.
_LEAST_PCA_ROWS = 1500
_PCA_ROWS_PER_COLUMN = 5
_FEW_COMPONENTS_SHARE = 1 / 10
# Sparse rows are made dense for PCA, which only a narrow table repays.
_SPARSE_PCA_COLUMNS = 512

# A narrow table needs about 10 / tol ** 0.4 landmarks.
_LANDMARKS_AT_UNIT_TOL = 10
_TOL_EXPONENT = 0.4
# The first fit has no fewer landmarks than these, and no more unless the components need them.
_LEAST_FIRST_LANDMARKS = 96
_MOST_FIRST_LANDMARKS = 1024
# A component needs more landmarks for its eigenvalue than for its share of the variance.
_LANDMARKS_PER_EIGENVALUE = 6
_LANDMARKS_PER_VARIANCE = 2.5
# Long rows need so many times more landmarks than a narrow table does.
_LONG_ROW_FACTOR = 3
# The Cholesky factor of so many landmarks takes half a gigabyte.
_MOST_LANDMARKS = 8192
# The importance sample costs so many passes at first, and may grow to cost the larger number.
_FIRST_SAMPLE_PASSES = 0.5
_MOST_SAMPLE_PASSES = 16
# For long rows it starts larger, and larger still if they are wide, since all their pairs differ.
_GROUPED_SAMPLE_PASSES = 1
_WIDE_SAMPLE_PASSES = 2
_LEAST_SAMPLE_PASSES = 0.1
# Many fits end with more landmarks than they began with, and so take longer by this factor.
_USUAL_GROWTH = 1.5
# A forecast of the landmarks that are needed is trusted only up to this factor.
_MOST_GROWTH = 4

# An exact fit takes so many times its usual passes where landmarks have found the spectrum hard.
_HARD_FIT_FACTOR = 2
# `auto` turns to no longer an exact fit than this. It waits longer if the user named an accuracy.
_LONGEST_FALLBACK_NS = 6e11
_LONGEST_ASKED_FALLBACK_NS = 4e12


def plan_exact(work: Workload) -> Plan:
    """Block Lanczos, which gives way to the dense solver once that would have been cheaper."""
    iterative = plan_block_lanczos(work)
    dense = plan_dense(work)
    break_even = int(iterative.passes * dense.nanoseconds / iterative.nanoseconds)
    if work.max_iter or break_even > DEFAULT_MAX_ITER or not dense.fits(work.spare_bytes):
        return iterative
    assert iterative.schedule and iterative.schedule.krylov
    most = max(break_even, _LEAST_PASSES)
    sizes = replace(iterative.schedule.krylov, most_iterations=most, dense_fallback=True)
    return iterative._replace(schedule=replace(iterative.schedule, krylov=sizes))


def _first_landmarks(work: Workload) -> int:
    count = work.n_components
    # The scores of a fit whose eigenvalues are wholly wrong are taken to be half wrong.
    excess = work.tolerances.excess(Errors(1, 0.5, 1))
    by_tolerance = _LANDMARKS_AT_UNIT_TOL * excess**_TOL_EXPONENT
    per_component = _LANDMARKS_PER_VARIANCE
    if not work.tolerances.wants_only_variance:
        # A tolerance that is looser than the default needs fewer for each component, too.
        looseness = min(1, DEFAULT_TOL * excess) ** _TOL_EXPONENT
        per_component = max(per_component, _LANDMARKS_PER_EIGENVALUE * looseness)
    by_components = per_component * count
    if has_long_rows(work):
        by_tolerance *= _LONG_ROW_FACTOR
        by_components *= _LONG_ROW_FACTOR
    most = max(_MOST_FIRST_LANDMARKS, _LANDMARKS_PER_VARIANCE * count)
    wanted = int(min(max(by_tolerance, by_components, _LEAST_FIRST_LANDMARKS), most))
    return min(max(most_landmarks(work, wanted), 2 * count), work.n_rows)


def _first_sample_passes(work: Workload) -> float:
    """Groups are dear to enlarge, since all their rows need features again, so they start large."""
    if not has_long_rows(work):
        return _FIRST_SAMPLE_PASSES
    passes = _WIDE_SAMPLE_PASSES if work.is_wide else _GROUPED_SAMPLE_PASSES
    # A looser tolerance bears more noise.
    looseness = min(1, DEFAULT_TOL / work.tolerances.eigenvalue_error)
    return max(passes * looseness, _LEAST_SAMPLE_PASSES)


def _plan_nystrom(work: Workload) -> Plan:
    exact = plan_block_lanczos(work)
    longest = _LONGEST_FALLBACK_NS if work.is_tol_default else _LONGEST_ASKED_FALLBACK_NS
    can_be_exact = exact.fits(work.spare_bytes) and exact.nanoseconds <= longest
    request = LowRankRequest(
        route="nystrom",
        rank=_first_landmarks(work),
        method="auto",
        first_sample_passes=_first_sample_passes(work),
        most_sample_passes=_MOST_SAMPLE_PASSES,
        has_landmarks=True,
        landmark_rule=landmark_rule(work),
        most_rank=most_landmarks(work, min(_MOST_LANDMARKS, work.n_rows)),
        exact_fallback_ns=_HARD_FIT_FACTOR * exact.nanoseconds if can_be_exact else None,
    )
    plan = plan_low_rank(work, request)
    return plan._replace(
        nanoseconds=_USUAL_GROWTH * plan.nanoseconds,
        caveat="The fit takes longer if tol needs many landmarks. To bound the time, set their "
        "number.",
    )


def _refuse_all_components(work: Workload) -> Plan:
    raise SettingError(
        f"n_components=None asks for up to {work.n_components:,} components of {work.n_rows:,} "
        "rows. Give a count or a fraction such as 0.9, or name solver='nystrom' to get one "
        "component for each landmark."
    )


def _is_walk(work: Workload) -> bool:
    return work.kernel.is_learned


def _is_pca(work: Workload) -> bool:
    # PCA finds every component. For only a few, the Gram matrix stays quicker with more rows.
    wants_few = work.n_components < _FEW_COMPONENTS_SHARE * work.n_columns
    most_columns = work.n_rows // (_PCA_ROWS_PER_COLUMN if wants_few else 2)
    if work.is_sparse and not work.wants_all:
        most_columns = _SPARSE_PCA_COLUMNS
    return work.n_rows > _LEAST_PCA_ROWS and suits_pca(work, most_columns)


def _wants_too_many(work: Workload) -> bool:
    return work.wants_all and work.n_rows > EXACT_BY_DEFAULT_ROWS


def _is_dense_quickest(work: Workload) -> bool:
    if work.n_rows - _ROWS_PER_DENSE_COMPONENT * work.n_components > _ALWAYS_DENSE_ROWS:
        return False
    # Where neither fits in memory, the refusal should name the need of the quicker one.
    room = work.spare_bytes
    return plan_dense(work).fits(room) or not plan_block_lanczos(work).fits(room)


def _lanczos_can_keep(work: Workload, what: Kept) -> bool:
    plan = plan_lanczos(work)
    assert plan.schedule and plan.schedule.krylov
    return plan.fits(work.spare_bytes) and plan.schedule.krylov.kept == what


def _is_factor_sparse(work: Workload) -> bool:
    return _lanczos_can_keep(work, "factor")


def _is_matrix_small(work: Workload) -> bool:
    most_rows = _WHOLE_MATRIX_ROWS
    if not work.tolerances.wants_all_digits:
        most_rows //= 2  # The other routes gain more from a tolerance than this one does.
    elif work.n_components >= _MANY_COMPONENTS:
        most_rows *= 2
    return work.n_rows <= most_rows and _lanczos_can_keep(work, "matrix")


def _is_spectrum_flat(work: Workload) -> bool:
    """A narrow kernel's eigenvalues lie close together, and blocks gain little on those."""
    return (
        work.is_narrow
        and work.n_rows <= EXACT_BY_DEFAULT_ROWS
        and _lanczos_can_keep(work, "matrix")
    )


def _wants_all_digits(work: Workload) -> bool:
    return work.tolerances.wants_all_digits


def _are_landmarks_unreliable(work: Workload) -> bool:
    is_hard = work.is_narrow or not work.kernel.positive_definite
    can_be_exact = plan_block_lanczos(work).fits(work.spare_bytes)
    return is_hard and can_be_exact and work.n_rows <= EXACT_BY_DEFAULT_ROWS


def _is_exact_cheaper(work: Workload) -> bool:
    exact = plan_block_lanczos(work)
    approximate_ns = _plan_nystrom(work).nanoseconds + 3 * forecasts.OVERHEAD_NS
    return exact.fits(work.spare_bytes) and exact.nanoseconds < approximate_ns


class Rule(NamedTuple):
    applies: Callable[[Workload], bool]
    plan: Callable[[Workload], Plan]
    reason: str


RULES = (
    Rule(_is_walk, plan_diffusion, "The diffusion kernel has features of its own."),
    Rule(_is_pca, plan_pca, "On few columns, this kernel gives ordinary PCA."),
    Rule(_wants_too_many, _refuse_all_components, "No route finds all components of so many rows."),
    Rule(_is_dense_quickest, plan_dense, "The rows are few, or the components are many."),
    Rule(_is_factor_sparse, plan_lanczos, "Two products with the sparse rows make a pass."),
    Rule(_is_matrix_small, plan_lanczos, "The whole Gram matrix is small."),
    Rule(_is_spectrum_flat, plan_lanczos, "A narrow kernel needs many cheap passes."),
    Rule(_wants_all_digits, plan_exact, "Every digit is wanted."),
    Rule(_are_landmarks_unreliable, plan_exact, "Landmarks approximate this kernel badly."),
    Rule(_is_exact_cheaper, plan_exact, "An exact fit is cheaper than an approximation."),
    Rule(lambda work: True, _plan_nystrom, "An approximation can meet the tolerance sooner."),
)


def with_default_tol(work: Workload) -> Workload:
    """Unless the user says otherwise, `auto` is exact as far as scikit-learn can go."""
    asked = work.tolerances
    if asked.tol is not None or asked.variance_tol is not None:
        return work
    may_approximate = work.n_rows > EXACT_BY_DEFAULT_ROWS or asked.score_tol
    tolerances = replace(asked, tol=DEFAULT_TOL if may_approximate else 0.0)
    return replace(work, tolerances=tolerances, is_tol_default=not asked.given)


def plan_auto(work: Workload) -> Plan:
    work = with_default_tol(work)
    rule = next(rule for rule in RULES if rule.applies(work))
    plan = rule.plan(work)
    assert plan.schedule
    return plan._replace(schedule=replace(plan.schedule, reason=rule.reason))


def plan_resized(work: Workload, sizes: LowRankSchedule, rank: int) -> Plan:
    """The same Nyström fit with another number of landmarks."""
    return plan_low_rank(work, replace(sizes.request, rank=rank))


def plan_growth(
    work: Workload, sizes: LowRankSchedule, n_needed: float, n_distinct: float
) -> Plan | None:
    """The next Nyström fit, given a forecast of the landmarks that the tolerance needs.

    It is None if the fit cannot grow, or if the exact fit is the better way on. Rows that repeat
    need one landmark between them, so no more are ever needed than there are distinct rows.
    """
    request = sizes.request
    rank = int(min(n_needed + 1, _MOST_GROWTH * sizes.rank, sizes.most_rank))
    if rank <= sizes.rank:
        return None
    if request.exact_fallback_ns is not None:
        n_final = min(n_needed, max(rank, n_distinct))
        if n_final > 2 * sizes.most_rank:
            return None
        final = plan_resized(work, sizes, int(min(n_final, sizes.most_rank)))
        if _USUAL_GROWTH * final.nanoseconds > request.exact_fallback_ns:
            return None
    return plan_resized(work, sizes, rank)
