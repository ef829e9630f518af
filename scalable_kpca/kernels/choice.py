"""Choosing between numpy's loops and the compiled ones."""

from .loops import Loops

# Loading compiled code takes about as long as numpy needs for this many kernel values.
_WORTH_COMPILING = 3e7


def loops_for(n_values: float) -> Loops:
    """The faster loops for this many kernel values, counting the time to load them."""
    if n_values < _WORTH_COMPILING:
        return Loops()
    from .compiled import CompiledLoops

    return CompiledLoops()
