"""HTTP errors and capped downloads on httpx2 (extra `http`).

No error raised here quotes a URL, since on some platforms that holds a token.
"""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from email.utils import mktime_tz, parsedate_tz
from fnmatch import fnmatchcase

import httpx2

from channel_sdk._errors import (
    AttachmentRefused,
    ChannelRouterError,
    FatalError,
    PermanentError,
    TemporaryError,
)
from channel_sdk._messages import Json

__all__ = [
    "download",
    "hide_query",
    "is_temporary",
    "json_object",
    "network_errors",
    "retry_after",
    "status_error",
    "trusted_url",
]


@contextmanager
def network_errors(platform: str) -> Iterator[None]:
    """Turn a request that got no answer into a `TemporaryError`."""
    try:
        yield
    except httpx2.LocalProtocolError:
        # Its text quotes the header, which is most often a token with a stray line break.
        raise TemporaryError(f"{platform} could not be reached (a token or header is malformed)") from None
    except httpx2.RequestError as error:
        cause = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
        raise TemporaryError(f"{platform} could not be reached ({cause})") from None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a `Retry-After` header asks for, whether it gives a number or a date."""
    value = headers.get("Retry-After", "")
    try:
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(value)) else float(value)
    except (ValueError, OverflowError):
        return None
    return max(0.0, seconds) if math.isfinite(seconds) else None


def json_object(response: httpx2.Response) -> dict[str, Json] | None:
    """Return the body if it is a JSON object, and None for anything else, such as a proxy's page."""
    try:
        body = response.json()
    except (RecursionError, ValueError):
        return None
    return body if isinstance(body, dict) else None


def is_temporary(status: int) -> bool:
    """Whether a request that failed with this status is worth repeating: 408, 429 or 5xx."""
    return status in (408, 429) or status >= 500


def status_error(response: httpx2.Response, message: str, status: int | None = None) -> ChannelRouterError:
    """Return the error that a failed status usually means. Check the platform's own codes first.

    That is `FatalError` for 401, `TemporaryError` if `is_temporary`, and otherwise `PermanentError`. `status`
    replaces the response's own, where the body says which one it stands for.
    """
    status = status or response.status_code
    meant = "" if status == response.status_code else f", meaning {status}"
    text = f"{message} (HTTP {response.status_code}{meant})"
    if status == 401:
        return FatalError(text)
    if is_temporary(status):
        return TemporaryError(text, retry_after(response.headers))
    return PermanentError(text)


def trusted_url(url: str, origins: Iterable[str], name: str) -> str:
    """Return a file's address if its scheme, host and port are those of one of `origins`.

    Otherwise raise `AttachmentRefused`, which calls them `name`. An origin such as `https://*.example.org`
    covers every host that ends in `.example.org`.
    """
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        raise AttachmentRefused("the file's address is malformed") from None
    for origin in map(httpx2.URL, origins):
        if (parsed.scheme, parsed.port) == (origin.scheme, origin.port) and fnmatchcase(
            parsed.raw_host, origin.raw_host
        ):
            return str(parsed)
    raise AttachmentRefused(f"the file's host, {parsed.raw_host.decode()!r:.100}, is not among {name}")


class _UrlWithHiddenQuery(httpx2.URL):
    def __str__(self) -> str:
        return super().__str__().partition("?")[0]


def hide_query(request: httpx2.Request) -> httpx2.Request:
    """Give this as a request's `auth`. httpx2 logs each URL, and a signed one opens its file to anybody."""
    request.url = _UrlWithHiddenQuery(request.url)
    return request


async def download(
    client: httpx2.AsyncClient, url: str, max_bytes: int, headers: Mapping[str, str] | None = None
) -> bytes:
    """Fetch a file, or raise `AttachmentRefused` as soon as it proves larger than `max_bytes`.

    Redirects are not followed, and the URL's query is not logged. The client's own headers go along, so
    pass an address that came with a message through `trusted_url` first.
    """
    too_large = AttachmentRefused(f"the file is larger than {max_bytes:,} bytes")
    # A compressed body could unpack to any size before it is counted.
    headers = {**(headers or {}), "Accept-Encoding": "identity"}
    request = hide_query(client.build_request("GET", url, headers=headers))
    with network_errors("the file's host"):
        async with aclosing(await client.send(request, stream=True, follow_redirects=False)) as response:
            if not response.is_success:
                raise AttachmentRefused(f"the file could not be fetched (HTTP {response.status_code})")
            if int(response.headers.get("Content-Length", 0)) > max_bytes:
                raise too_large
            data = bytearray()
            async for chunk in response.aiter_bytes():
                data += chunk
                if len(data) > max_bytes:
                    raise too_large
    return bytes(data)
