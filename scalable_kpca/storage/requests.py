"""One request to a store: made through fsspec, tried again if that may help, and explained."""

import errno
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..errors import StoreError
from .redaction import without_secrets

_AT_ONCE = 32  # requests
_PAUSES = (0.5, 1, 2, 4, 8)  # seconds before each further try
_LONGEST_PAUSE = 60  # that a server may ask for
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_S3_PERMISSIONS = {
    "read": "s3:GetObject",
    "look for": "s3:GetObject and s3:ListBucket",
    "list": "s3:ListBucket",
    "write": "s3:PutObject",
    "delete": "s3:DeleteObject",
}


def concurrently(request: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """For work that mostly waits for a store. The results are in order."""
    items = list(items)
    if len(items) < 2:
        return [request(item) for item in items]
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        return list(pool.map(request, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _web_cause(error: BaseException) -> BaseException:
    """The HTTP file system calls any failure a missing file."""
    return error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error


def _may_pass(error: BaseException) -> bool:
    import aiohttp

    is_broken = aiohttp.ClientConnectionError | aiohttp.ClientPayloadError | TimeoutError
    return isinstance(error, is_broken) or getattr(error, "status", None) in _PASSING_STATUSES


def from_the_web(request: Callable[[], Any]) -> Any:
    """The other file systems try again by themselves, but that of HTTP does not."""
    pauses = iter(_PAUSES)
    while True:
        try:
            return request()
        except Exception as error:
            cause = _web_cause(error)
            pause = next(pauses, None)
            if pause is None or not _may_pass(cause):
                raise cause from None
            asked = (getattr(cause, "headers", None) or {}).get("Retry-After", "")
            time.sleep(min(float(asked), _LONGEST_PAUSE) if asked.isdecimal() else pause)


def cause_of(error: BaseException, has_secret: bool) -> str:
    """Libraries quote a URL in pieces, so their words are left out if it has a secret."""
    words = getattr(error, "status", "") if has_secret else error
    return without_secrets(f"{type(error).__name__} {words}").rstrip(" .")


def explained(error: Exception, action: str, url: str, has_secret: bool) -> OSError:
    """`url` is as it may be shown."""
    is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
    if is_missing or getattr(error, "status", None) == 404:
        return FileNotFoundError(errno.ENOENT, "Not in the store", url)
    if type(error).__name__ == "NoCredentialsError":
        remedy = "Give the store's keys, or for a public bucket set FSSPEC_S3_ANON=true"
    elif isinstance(error, PermissionError):
        needed = f", which takes {_S3_PERMISSIONS[action]}" if url.startswith("s3") else ""
        remedy = f"Use keys that are allowed to {action} it{needed}"
    else:
        remedy = (
            "Check that the store can be reached, and that your fsspec settings or environment "
            f"hold keys that may {action} it"
        )
    return StoreError(f"A request for {url} failed: {cause_of(error, has_secret)}. {remedy}.")
