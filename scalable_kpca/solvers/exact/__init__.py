"""The solvers that work on the true Gram matrix."""

from ...aliases import old_class

__getattr__ = old_class  # Old pickles refer to classes in a module of this name.
