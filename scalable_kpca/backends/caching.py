"""numba's cache of compiled code, made safe: it saves time, and can never stop or spoil a fit."""

import hashlib
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.serialize import dumps

_Contents: Any = caching.CompileResultCacheImpl
_FunctionCache: Any = caching.FunctionCache


@cache
def _sources() -> bytes:
    """The files that write compiled code. numba itself watches only that of the function."""
    return b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def _seal(data: bytes, codegen: Any) -> bytes:
    # The seal names the processor, since different ones that share a folder can swap files.
    return hashlib.sha1(data + _sources() + str(codegen.magic_tuple()).encode()).digest()


class _Sealed(_Contents):
    """Compiled code, saved with a hash that shows whether it is whole and still applies."""

    def reduce(self, cres: Any) -> Any:
        data = dumps(super().reduce(cres))
        return data, _seal(data, cres.codegen)

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        data, seal = payload
        if seal != _seal(data, target_context.codegen()):
            raise ValueError("damaged, or made from other sources or for another processor")
        return super().rebuild(target_context, pickle.loads(data))


class _Cache(_FunctionCache):
    _impl_class = _Sealed

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            found = super().load_overload(sig, target_context)
        except Exception:
            # A broken pickle can raise anything. The index is emptied, so that new code is saved.
            with suppress(OSError):
                self.flush()
            return None
        if found and tuple(found.signature.args) == tuple(sig):
            return found
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        # The disk may be full, or the index broken.
        with suppress(Exception):
            super().save_overload(sig, data)


def cached(dispatcher: Any) -> Any:
    """A function of numba's with this cache, or with none if no folder is writable."""
    with suppress(RuntimeError, OSError):
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher
