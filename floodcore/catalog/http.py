"""HTTP requests and resumable downloads, with timeouts, retries and specific errors."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import requests
import stamina
from filelock import FileLock

from floodcore.errors import CatalogError
from floodcore.utils import hashing

CONNECT_TIMEOUT_S = 10
READ_TIMEOUT_S = 45  # the Planetary Computer answers 504 after 30 s, and that status must arrive to be retried
RETRY_DELAYS_S = (0.5, 1, 2, 4)
MAX_RETRY_DELAY_S = 60
RETRYABLE_STATUSES = (429, 500, 502, 503, 504)
ERROR_CODES_BY_STATUS = {
    401: "catalogue_refused",
    403: "catalogue_refused",
    404: "catalogue_not_found",
    410: "catalogue_not_found",
    429: "catalogue_rate_limit",
}
PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError)  # raised by parsing a malformed response
FractionCallback = Callable[[float], None]  # takes the completed fraction. It may raise, to cancel

logging.getLogger("stamina").addHandler(logging.NullHandler())  # otherwise each retry prints a warning to stderr


class TransientError(CatalogError):
    """A failure that may be caused by the connection, so that a download retries it."""


class RetrySchedule:
    """The delays that remain before a request or a download fails. Progress restores all of them."""

    def __init__(self, delays_s: Sequence[float] | None = None) -> None:
        self._delays_s = RETRY_DELAYS_S if delays_s is None else delays_s
        self._remaining_delays_s = iter(self._delays_s)
        self._max_progress = 0.0

    def record_progress(self, progress: float) -> None:
        """Restart the schedule if `progress` exceeds every earlier value."""
        if progress > self._max_progress:
            self._max_progress = progress
            self._remaining_delays_s = iter(self._delays_s)

    def pop_delay(self) -> float | None:
        """Return the next delay in seconds, or None if no retry remains."""
        return next(self._remaining_delays_s, None)

    def wait_for_retry(self) -> bool:
        """Sleep for the next delay and return True, or return False if no retry remains."""
        if (delay_s := self.pop_delay()) is not None:
            time.sleep(delay_s)
        return delay_s is not None


class _StatusError(Exception):
    """An HTTP error status, with the delay that its Retry-After header requests."""

    def __init__(self, response: requests.Response) -> None:
        retry_after = response.headers.get("Retry-After", "")
        self.status = response.status_code
        self.retry_after_s = int(retry_after) if retry_after.isdecimal() else 0


def _redact_url(url: str) -> str:
    """Return `url` without its credentials and its query, which may be a signature, and shortened to fit a report."""
    base_url = re.sub("(?<=://)[^/]*@", "", url).partition("?")[0]
    return base_url if len(base_url) <= 80 else f"{'/'.join(base_url.split('/')[:3])}/…{base_url[-20:]}"


def create_catalog_error(code: str, url: str, **details: object) -> CatalogError:
    return CatalogError(code, catalog=_redact_url(url), **details)


@contextmanager
def translate_parse_errors(url: str, *extra_errors: type[Exception]) -> Iterator[None]:
    """Convert `PARSE_ERRORS` and `extra_errors` into a CatalogError about a malformed response from `url`."""
    parse_errors: tuple[type[Exception], ...] = (*PARSE_ERRORS, *extra_errors)
    try:
        yield
    except parse_errors as error:
        raise create_catalog_error("catalogue_bad_answer", url) from error


def _send_request(method: str, url: str, timeout_s: float, options: dict[str, Any]) -> requests.Response:
    with requests.Session() as session:
        session.headers["User-Agent"] = f"floodcore/{version('floodcore')} (Sentinel-1 flood mapping)"
        try:
            response = session.request(method, url, timeout=(CONNECT_TIMEOUT_S, timeout_s), **options)
        except requests.ReadTimeout:
            raise create_catalog_error("catalogue_silent", url, seconds=timeout_s) from None
        except requests.RequestException:
            raise TransientError("catalogue_unreachable", catalog=_redact_url(url)) from None
    if not response.ok:
        response.close()
        raise _StatusError(response)
    return response


def request_with_retries(
    method: str,
    url: str,
    *,
    retry_delays_s: Sequence[float] | None = None,
    timeout_s: float | None = None,
    **options: Any,
) -> requests.Response:
    """Return a successful response, retrying `RETRYABLE_STATUSES`. `options` are passed to `requests.request`."""
    schedule = RetrySchedule(retry_delays_s)

    def get_retry_delay(error: BaseException) -> float | bool:
        if not isinstance(error, _StatusError) or error.status not in RETRYABLE_STATUSES:
            return False
        if error.retry_after_s > MAX_RETRY_DELAY_S or (delay_s := schedule.pop_delay()) is None:
            return False
        return float(max(delay_s, error.retry_after_s))

    try:
        call_with_retries = stamina.RetryingCaller(attempts=None, timeout=None, wait_max=MAX_RETRY_DELAY_S)
        return call_with_retries(
            get_retry_delay, lambda: _send_request(method, url, timeout_s or READ_TIMEOUT_S, options)
        )
    except _StatusError as error:
        code = ERROR_CODES_BY_STATUS.get(error.status, "catalogue_failing")
        raise create_catalog_error(code, url, status=error.status) from None


def save_response(response: requests.Response, file: BinaryIO, max_mb: float, progress: FractionCallback) -> None:
    """Append the streamed `response` to `file`. Raises `requests.RequestException` if the transfer is interrupted."""
    content_length = response.headers.get("Content-Length", "")
    total_bytes = file.tell() + int(content_length) if content_length.isdecimal() else 0
    with response:
        for chunk in response.iter_content(2**16):
            if max(total_bytes, file.tell()) > max_mb * 1e6:
                raise create_catalog_error("download_too_large", response.url, mb=max_mb)
            file.write(chunk)
            progress(min(file.tell() / total_bytes, 1) if total_bytes else 0)


def get_cache_path(cache_directory: Path, suffix: str, *identity: object) -> Path:
    cache_directory.mkdir(parents=True, exist_ok=True)
    return cache_directory / f"{hashing.compute_digest(*identity, length=24)}{suffix}"


def _resume_download(url: str, partial_path: Path, max_mb: float, progress: FractionCallback) -> None:
    """Append the rest of `url` to `partial_path`. Its last byte is requested again, so the range is never empty."""
    with partial_path.open("ab") as file:
        start = max(file.tell() - 1, 0)
        response = request_with_retries(
            "GET", url, stream=True, headers={"Range": f"bytes={start}-", "Accept-Encoding": "identity"}
        )
        file.seek(start if response.status_code == 206 else 0)  # some servers ignore ranges
        file.truncate()
        save_response(response, file, max_mb, progress)


def _download_with_retries(url: str, path: Path, max_mb: float, progress: FractionCallback) -> None:
    partial_path = path.with_suffix(".part")
    schedule = RetrySchedule()
    while not path.exists():
        try:
            _resume_download(url, partial_path, max_mb, progress)
            partial_path.replace(path)
        except requests.RequestException, TransientError:
            schedule.record_progress(partial_path.stat().st_size)
            if not schedule.wait_for_retry():
                raise CatalogError("download_broke", item=_redact_url(url)) from None


def download_file(url: str, suffix: str, cache_directory: Path, max_mb: float, progress: FractionCallback) -> Path:
    """Download `url` to `cache_directory` unless it is cached, and return its path. Interrupted transfers resume."""
    path = get_cache_path(cache_directory, suffix, url)
    with FileLock(path.with_suffix(".lock")):
        _download_with_retries(url, path, max_mb, progress)
    return path


@contextmanager
def evict_on_parse_error(url: str, paths: Sequence[Path], *extra_errors: type[Exception]) -> Iterator[None]:
    """Like `translate_parse_errors`, but also delete the cached `paths`, so that the next call downloads them again."""
    try:
        with translate_parse_errors(url, *extra_errors):
            yield
    except CatalogError:
        for path in paths:
            path.unlink(missing_ok=True)
        raise
