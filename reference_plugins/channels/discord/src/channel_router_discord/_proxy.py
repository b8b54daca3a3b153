"""The proxy variables, for aiohttp.

Its own `trust_env` does not use HTTPS_PROXY for wss://, and fails on a .netrc that has a default entry.
"""

from contextlib import suppress
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from channel_sdk import FatalError


class ProxyConnector(aiohttp.TCPConnector):
    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **options: Any) -> Connection:
        proxies = getproxies()
        address = proxies.get("https" if req.is_ssl() else "http") or proxies.get("all")
        if address and not proxy_bypass(f"{req.host}:{req.port}"):
            proxy, login = _parse(address)
            req.update_proxy(proxy, None, login)
            if not req.is_ssl():  # With no tunnel, the request itself goes to the proxy.
                req.headers.update(login)
        return await super().connect(req, *args, **options)


def _parse(address: str) -> tuple[URL, dict[str, str]]:
    """Move the login out of the address, which aiohttp's errors quote, and into a header."""
    with suppress(ValueError):
        url = URL(address if "://" in address else f"http://{address}")
        if url.scheme in ("http", "https"):
            login = aiohttp.encode_basic_auth(url.user or "", url.password or "")
            return url.origin(), {"Proxy-Authorization": login} if url.user or url.password else {}
    raise FatalError("the proxy is not an http:// or https:// address: change HTTPS_PROXY, or set NO_PROXY")
