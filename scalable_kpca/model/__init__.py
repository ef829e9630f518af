"""What a fit is, and what it can do with new rows."""

from ..aliases import old_class

__getattr__ = old_class  # a module of this name held classes that old pickles refer to
