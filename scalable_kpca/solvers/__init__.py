"""What the leading eigenpairs are. Pass a solver by name, or as an object: `Nystrom(2000)`."""

# ruff: noqa: I001
from .base import Solver as Solver, StepwiseSolver as StepwiseSolver
from .low_rank.approximation import Approximation as Approximation
from .low_rank.landmarks import LandmarkRule as LandmarkRule
from .low_rank.solver import LowRankSolver as LowRankSolver
from .planning.schedule import Plan as Plan
from .problem import Problem as Problem
from .registry import register
from .solution import Solution as Solution

# The built-in solvers, in the order in which they are shown.
from .auto import Auto as Auto
from .exact.dense import Exact as Exact
from .exact.lanczos import Lanczos as Lanczos
from .exact.block_lanczos import BlockLanczos as BlockLanczos
from .low_rank.nystrom import Nystrom as Nystrom
from .low_rank.fourier import RandomFourier as RandomFourier

__all__ = register(globals())
