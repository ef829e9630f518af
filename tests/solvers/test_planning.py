"""The planner's choices, from shapes alone. Nothing here fits, and nothing has rows."""

from dataclasses import FrozenInstanceError, replace

import pytest

from scalable_kpca import InputError
from scalable_kpca.accuracy.tolerances import Tolerances
from scalable_kpca.data.arrays import FLOAT32
from scalable_kpca.kernels import RBF, Diffusion, Laplacian, Linear, Polynomial, Sigmoid
from scalable_kpca.solvers.planning.exact import plan_block_lanczos, plan_lanczos
from scalable_kpca.solvers.planning.growth import plan_growth
from scalable_kpca.solvers.planning.routes import RULES, plan_auto
from scalable_kpca.solvers.planning.workload import Workload


def work(n_rows, n_columns=16, n_components=10, kernel=None, tol=None, **options):
    options = {"spare_bytes": 8e9, "tolerances": Tolerances(tol)} | options
    return Workload(n_rows, n_columns, n_components, kernel or RBF(), **options)


def choices(workload):
    return plan_auto(workload).schedule.summary()


ROUTES = [
    # The workload, and then the route, the back end and what is kept.
    (work(250), "exact", "numpy", None),
    (work(4000, n_components=1000), "exact", "numpy", None),
    (work(5000), "lanczos", "numpy", "matrix"),
    (work(5000, dtype=FLOAT32, spare_bytes=1.5e8), "lanczos", "numpy", "matrix"),
    (work(5000, spare_bytes=1.5e8), "block_lanczos", "numpy", "tiles"),
    (work(5000, kernel=Laplacian()), "lanczos", "numpy", "matrix"),
    (work(5000, 784, kernel=Laplacian()), "lanczos", "compiled", "matrix"),
    (work(1_000_000, 50_000, kernel=Linear(), sparse_row_values=90), "lanczos", "numpy", "factor"),
    (work(5000, is_on_cluster=True), "block_lanczos", "numpy", "tiles"),
    (work(10_000), "block_lanczos", "numpy", "tiles"),
    (work(10_000, n_components=50), "lanczos", "numpy", "matrix"),
    (work(25_000, is_narrow=True), "lanczos", "compiled", "matrix"),
    (work(20_000), "block_lanczos", "compiled", "nothing"),
    (work(20_000, 784), "block_lanczos", "compiled", "tiles"),
    (work(20_000, 784, has_device=True), "block_lanczos", "torch", "nothing"),
    (work(100_000, tol=0), "block_lanczos", "compiled", "nothing"),
    (work(20_000, kernel=Sigmoid(), tol=1e-2), "block_lanczos", "compiled", "nothing"),
    (
        work(25_000, tol=0.1, is_narrow=True, spare_bytes=1e9),
        "block_lanczos",
        "compiled",
        "nothing",
    ),
    (work(4000, tol=1e-3), "block_lanczos", "numpy", "tiles"),
    (work(25_000, tol=1e-2), "nystrom", "numpy", None),
    (work(1_000_000), "nystrom", "compiled", None),
    (work(1_000_000, kernel=Diffusion()), "diffusion", "numpy", None),
    (work(1_000_000, kernel=Linear()), "pca", "numpy", None),
    (work(1_000_000, kernel=Linear(), n_components=16, wants_all=True), "pca", "numpy", None),
]


@pytest.mark.parametrize(("workload", "route", "back_end", "kept"), ROUTES)
def test_the_route_follows_from_the_shapes(workload, route, back_end, kept):
    found = choices(workload)
    assert (found["route"], found["back_end"], found.get("kept")) == (route, back_end, kept)


def test_that_table_reaches_every_rule_that_gives_a_plan():
    reached = {choices(workload)["reason"] for workload, *_ in ROUTES}
    assert len(reached) == len(RULES) - 1
    with pytest.raises(InputError, match="n_components"):
        plan_auto(work(40_000, n_components=40_000, wants_all=True))


@pytest.mark.parametrize("plan", [plan_lanczos, plan_block_lanczos])
@pytest.mark.parametrize("n_rows", [300, 1000, 2000, 5000, 7000, 9000, 15_000])
def test_numpy_never_makes_a_matrix_twice_that_it_has_room_to_keep(plan, n_rows):
    schedule = plan(work(n_rows)).schedule
    assert schedule.back_end == "compiled" or schedule.krylov.kept_bytes >= 4 * n_rows**2


@pytest.mark.parametrize("spare_bytes", [3e7, 1e8, 1e9])
@pytest.mark.parametrize("n_columns", [16, 784])
def test_what_block_lanczos_holds_stays_within_the_limit(spare_bytes, n_columns):
    plan = plan_block_lanczos(work(20_000, n_columns, spare_bytes=spare_bytes))
    sizes = plan.schedule.krylov
    n_vectors = 2 * sizes.basis_vectors + sizes.start.preconditioner_vectors
    assert plan.fits(spare_bytes) and 8 * 20_000 * n_vectors + sizes.kept_bytes <= spare_bytes


@pytest.mark.parametrize(
    ("options", "precision"),
    [
        ({}, "float32"),
        ({"tol": 1e-5}, "float32"),
        ({"tol": 1e-8}, "float64"),
        ({"centring_cancels": True}, "float64"),
        ({"wants_all": True, "n_components": 2000}, "float64"),
    ],
    ids=str,
)
def test_float32_is_kept_unless_it_has_too_few_digits(options, precision):
    assert choices(work(2000, dtype=FLOAT32, **options))["precision"] == precision


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({}, "kmeans"),
        ({"is_narrow": True}, "rpcholesky"),
        ({"kernel": Polynomial()}, "rpcholesky"),
        ({"kernel": Sigmoid()}, "uniform"),
        ({"sparse_row_values": 5}, "kmeans"),
        ({"sparse_row_values": 5, "kernel": Laplacian()}, "rpcholesky"),
        ({"n_columns": 768, "is_wide": True}, "axes"),
    ],
    ids=str,
)
def test_the_landmark_rule_suits_the_kernel_and_the_rows(options, rule):
    assert choices(work(500_000, **options))["landmark_rule"] == rule


def test_a_tighter_tolerance_and_more_components_start_with_more_landmarks():
    by_tolerance = [choices(work(500_000, tol=tol))["rank"] for tol in (1e-2, 1e-3, 1e-5)]
    by_count = [choices(work(500_000, n_components=count))["rank"] for count in (10, 50, 200)]
    assert by_tolerance == sorted(set(by_tolerance)) and by_count == sorted(set(by_count))


def test_the_default_is_exact_as_far_as_scikit_learn_can_go():
    assert (choices(work(30_000))["tol"], choices(work(30_001))["tol"]) == (0, 1e-3)


def test_growth_is_bounded_and_gives_way_to_a_cheaper_exact_fit():
    def grown(workload, n_needed, is_poor=False):
        sizes = plan_auto(workload).schedule.low_rank
        plan = plan_growth(workload, sizes, n_needed, workload.n_rows, is_poor)
        return sizes.rank, plan and plan.schedule.low_rank.rank

    huge = work(10_000_000, tol=1e-3)
    first, second = grown(huge, 5000)
    assert second == 4 * first
    assert grown(huge, 300)[1] in (300, 301)
    assert grown(replace(huge, n_rows=40_000), 5000)[1] is None
    # A poor fit would leave the exact one many passes, so it grows for longer.
    large = replace(huge, n_rows=40_000)
    sizes = range(1000, 8000, 250)
    n_poor, n_good = (
        sum(grown(large, size, is_poor)[1] is not None for size in sizes)
        for is_poor in (True, False)
    )
    assert n_poor > n_good
    assert grown(replace(huge, spare_bytes=5e6), 5000)[1] < second


def test_a_schedule_is_frozen_and_depends_only_on_the_workload():
    schedule = plan_auto(work(100_000)).schedule
    assert schedule == plan_auto(work(100_000)).schedule
    with pytest.raises(FrozenInstanceError):
        schedule.route = "exact"
