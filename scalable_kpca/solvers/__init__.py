"""What the leading eigenpairs are. Pass a solver by name, or as an object: `Nystrom(2000)`."""

# ruff: noqa: I001
from .base import Plan as Plan, Solution as Solution, Solver as Solver
from .base import StepwiseSolver as StepwiseSolver
from .approximation import Approximation as Approximation
from .landmarks import LandmarkRule as LandmarkRule
from .low_rank import LowRankSolver as LowRankSolver
from .problem import Problem as Problem
from .table import register

# The built-in solvers, in the order in which they are shown.
from .auto import Auto as Auto
from .exact import Exact as Exact
from .lanczos import Lanczos as Lanczos
from .block_lanczos import BlockLanczos as BlockLanczos
from .nystrom import Nystrom as Nystrom
from .fourier import RandomFourier as RandomFourier

__all__ = register(globals())
