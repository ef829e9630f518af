"""Which gamma and how many components to choose: `tune`, and the evidence that it weighs."""

from ...aliases import old_class

# Old pickles refer to `Tuning` in a module of this name.
__getattr__ = old_class
