"""One request to a store: made through fsspec, tried again if that may help, and explained."""

import errno
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

from ..errors import StoreError
from .redaction import without_secrets

_MOST_REQUESTS_AT_ONCE = 32
_MOST_RETRIES = 5
# The pause before a retry doubles each time, unless the server asks for another.
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60
_TRANSIENT_STATUSES = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.INTERNAL_SERVER_ERROR,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)
_S3_PERMISSIONS = {
    "read": "s3:GetObject",
    "look for": "s3:GetObject and s3:ListBucket",
    "list": "s3:ListBucket",
    "write": "s3:PutObject",
    "delete": "s3:DeleteObject",
}


def concurrently(request: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """The result for each item, in order. Threads overlap the time spent waiting for a store."""
    items = list(items)
    if len(items) < 2:
        return [request(item) for item in items]
    pool = ThreadPoolExecutor(_MOST_REQUESTS_AT_ONCE)
    try:
        return list(pool.map(request, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _web_cause(error: BaseException) -> BaseException:
    """The real failure, since the HTTP file system calls any failure a missing file."""
    if isinstance(error, FileNotFoundError) and error.__cause__:
        return error.__cause__
    return error


def _is_transient(error: BaseException) -> bool:
    import aiohttp

    if isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError | TimeoutError):
        return True
    return getattr(error, "status", None) in _TRANSIENT_STATUSES


def _pause_seconds(error: BaseException, n_retries: int) -> float:
    headers = getattr(error, "headers", None) or {}
    asked = headers.get("Retry-After", "")
    if asked.isdecimal():
        return min(float(asked), _LONGEST_PAUSE_SECONDS)
    return _FIRST_PAUSE_SECONDS * 2**n_retries


def with_retries(request: Callable[[], Any]) -> Any:
    """Make a request to a web server. The other file systems try again by themselves."""
    n_retries = 0
    while True:
        try:
            return request()
        except Exception as error:
            cause = _web_cause(error)
            if n_retries == _MOST_RETRIES or not _is_transient(cause):
                raise cause from None
            time.sleep(_pause_seconds(cause, n_retries))
            n_retries += 1


def cause_of(error: BaseException, has_secret: bool) -> str:
    """An error in words. Libraries quote a URL in pieces, so a secret leaves only the status."""
    words = getattr(error, "status", "") if has_secret else error
    return without_secrets(f"{type(error).__name__} {words}").rstrip(" .")


def explained(error: Exception, action: str, url: str, has_secret: bool) -> OSError:
    """The error to raise for a failed request, with a remedy. `url` must be fit to be shown."""
    is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
    if is_missing or getattr(error, "status", None) == HTTPStatus.NOT_FOUND:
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
