"""Exact against approximate, in one call."""

from .comparison import compare
from .display import ComparisonDisplay
from .result import Comparison

__all__ = ["Comparison", "ComparisonDisplay", "compare"]
