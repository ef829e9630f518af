"""The solvers that replace the kernel by finitely many features, and their errors."""

from ...aliases import old_class

__getattr__ = old_class  # Old pickles refer to classes in a module of this name.
