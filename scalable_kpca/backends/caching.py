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
    """numba watches only the file of the function, and not those that write its code."""
    return b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def _seal(data: bytes, codegen: Any) -> bytes:
    # Unlike processors that share a folder can write over each other's files.
    return hashlib.sha1(data + _sources() + str(codegen.magic_tuple()).encode()).digest()


class _Sealed(_Contents):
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
        except Exception:  # a broken pickle can raise anything
            with suppress(OSError):
                self.flush()  # so that the code, compiled anew, can be saved
            return None
        return found if found and tuple(found.signature.args) == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or a broken index
            super().save_overload(sig, data)


def cached(dispatcher: Any) -> Any:
    with suppress(RuntimeError, OSError):  # no folder is writable
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher
