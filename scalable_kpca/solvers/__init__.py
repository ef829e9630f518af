"""Solvers. Pass one by name, or as an object: `KernelPCA(solver=Nystrom(n_landmarks=2000))`."""

from ..problem import Problem
from .base import Solution, Solver
from .block_lanczos import BlockLanczos
from .exact import Exact
from .fourier import RandomFourier
from .lanczos import Lanczos
from .nystrom import Nystrom

__all__ = [
    "BlockLanczos",
    "Exact",
    "Lanczos",
    "Nystrom",
    "Problem",
    "RandomFourier",
    "Solution",
    "Solver",
]
