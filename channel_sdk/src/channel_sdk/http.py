"""HTTP for adapters, on httpx2: failures become the contract's errors, and downloads have a cap.

No error raised here quotes a URL, since on some platforms that holds a token.
"""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz

import httpx2

from channel_sdk._errors import (
    AttachmentRefused,
    ChannelRouterError,
    FatalError,
    PermanentError,
    TemporaryError,
)

__all__ = ["download", "network_errors", "retry_after", "status_error"]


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


def status_error(response: httpx2.Response, message: str) -> ChannelRouterError:
    """Return the error that a failed status usually means. Check the platform's own codes first."""
    status = response.status_code
    text = f"{message} (HTTP {status})"
    if status == 401:
        return FatalError(text)
    if status in (408, 429) or status >= 500:
        return TemporaryError(text, retry_after(response.headers))
    return PermanentError(text)


async def download(
    client: httpx2.AsyncClient, url: str, max_bytes: int, headers: Mapping[str, str] | None = None
) -> bytes:
    """Fetch a file, or raise `AttachmentRefused` as soon as it proves larger than `max_bytes`.

    Redirects are not followed, and the client's own headers go along: check the URL's host first.
    """
    too_large = AttachmentRefused(f"the file is larger than {max_bytes:,} bytes")
    # A compressed body could unpack to any size before it is counted.
    headers = {**(headers or {}), "Accept-Encoding": "identity"}
    with network_errors("the file's host"):
        async with client.stream("GET", url, headers=headers, follow_redirects=False) as response:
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
