"""Exact against approximate, in one call."""

from .display import ComparisonDisplay
from .result import Comparison
from .running import compare

__all__ = ["Comparison", "ComparisonDisplay", "compare"]
