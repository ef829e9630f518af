"""Tiles of a kernel matrix on any back end, and their products with vectors."""

from .base import Tiles
from .choice import make_tiles
from .profiles import SAFE_SQUARED_NORM, ProfileTiles

__all__ = ["SAFE_SQUARED_NORM", "ProfileTiles", "Tiles", "make_tiles"]
