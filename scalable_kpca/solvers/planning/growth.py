"""The plans of a Nyström fit that grows: its first size, and whether it goes on or turns exact."""

from dataclasses import replace

from ...accuracy.tolerances import Errors
from .exact import plan_block_lanczos
from .low_rank import has_long_rows, landmark_rule, most_landmarks, plan_low_rank
from .schedule import LowRankRequest, LowRankSchedule, Plan
from .workload import Workload

# This is far less than another sample of the same data would change an eigenvalue by.
DEFAULT_TOL = 1e-3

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


def plan_nystrom(work: Workload) -> Plan:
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
        caveat="If tol needs more landmarks, the fit takes longer, and more memory up to its "
        "limit. To bound both, set their number.",
    )


def plan_resized(work: Workload, sizes: LowRankSchedule, rank: int) -> Plan:
    """The same Nyström fit with another number of landmarks."""
    return plan_low_rank(work, replace(sizes.request, rank=rank))


def plan_growth(
    work: Workload, sizes: LowRankSchedule, n_needed: float, n_distinct: float, is_poor: bool
) -> Plan | None:
    """The next Nyström fit, given a forecast of the landmarks that the tolerance needs.

    It is None if the fit cannot grow, or if the exact fit is the better way on. Rows that repeat
    need one landmark between them, so no more are ever needed than there are distinct rows.
    `is_poor` says that the fit so far would be a poor start for the exact one.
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
        exact = plan_block_lanczos(work, has_poor_start=is_poor)
        if _USUAL_GROWTH * final.nanoseconds > max(request.exact_fallback_ns, exact.nanoseconds):
            return None
    return plan_resized(work, sizes, rank)
