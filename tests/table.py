"""The solvers that suites run over, and how near the truth each must come."""

import pytest

from scalable_kpca import KernelPCA
from scalable_kpca.solvers import Nystrom, RandomFourier
from scalable_kpca.solvers.registry import SOLVERS

EXACT = ["exact", "lanczos", "block_lanczos"]
_SMALL = {"nystrom": Nystrom(120), "fourier": RandomFourier(400)}

every_solver = pytest.mark.parametrize("solver", SOLVERS)
exact_solvers = pytest.mark.parametrize("solver", EXACT)
any_kernel_solvers = pytest.mark.parametrize("solver", [*EXACT, "nystrom"])


def rbf(solver, k=4, **options):
    """An estimator in which the approximate solvers are truly approximate."""
    solver = _SMALL.get(solver, solver) if isinstance(solver, str) else solver
    return KernelPCA(k, solver=solver, **{"kernel": "rbf", "random_state": 0} | options)


def plain_nystrom(*args, **options):
    return Nystrom(*args, correct=False, **options)


def tolerance(solver):
    """For the first eigenvalues of `reference.gaussian`. A doubled gamma moves them by 0.25."""
    return {"nystrom": 1e-4, "fourier": 0.1}.get(solver, 1e-9)
