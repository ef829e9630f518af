"""The route that `auto` takes: that of the first rule in the table that applies."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ...errors import SettingError
from . import forecasts
from .diffusion import plan_diffusion
from .exact import (
    plan_block_lanczos,
    plan_block_or_dense,
    plan_dense,
    plan_lanczos,
    plan_pca,
    suits_pca,
)
from .growth import DEFAULT_TOL, plan_nystrom
from .schedule import Kept, Plan
from .workload import Workload

# scikit-learn can fit about so many rows, and does so exactly.
EXACT_BY_DEFAULT_ROWS = 30_000

# The dense solver takes milliseconds on so many rows.
_ALWAYS_DENSE_ROWS = 200
# For each component that is wanted, it stays quicker than an iteration for so many rows more.
_ROWS_PER_DENSE_COMPONENT = 5
# Up to so many rows, Lanczos on the whole matrix is quicker than blocks and their Nyström start.
_WHOLE_MATRIX_ROWS = 6000
# From so many components on it stays quicker for twice the rows. Blocks then need many passes.
_MANY_COMPONENTS = 30
# With fewer rows than these, the Gram matrix is as quick, and its solvers are the more usual.
_LEAST_PCA_ROWS = 1500
# For a small share of the components, PCA is the quicker only with so many rows for each column.
_PCA_ROWS_PER_COLUMN = 5
_FEW_COMPONENTS_SHARE = 1 / 10
# Sparse rows are made dense for PCA, which only a narrow table repays.
_SPARSE_PCA_COLUMNS = 512
# A Nyström fit has a fixed cost for its landmarks, for its pass, and for its correction.
_NYSTROM_STAGES = 3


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
    approximate_ns = plan_nystrom(work).nanoseconds + _NYSTROM_STAGES * forecasts.OVERHEAD_NS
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
    Rule(_wants_all_digits, plan_block_or_dense, "Every digit is wanted."),
    Rule(
        _are_landmarks_unreliable, plan_block_or_dense, "Landmarks approximate this kernel badly."
    ),
    Rule(_is_exact_cheaper, plan_block_or_dense, "An exact fit is cheaper than an approximation."),
    Rule(lambda work: True, plan_nystrom, "An approximation can meet the tolerance sooner."),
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
