"""What a fit is, and what it can do with new rows."""

from ..aliases import old_class

# Old pickles refer to classes in a module of this name.
__getattr__ = old_class
