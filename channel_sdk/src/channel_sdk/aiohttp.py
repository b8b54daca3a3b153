"""Proxies for aiohttp (extra `aiohttp`)."""

from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from channel_sdk.proxies import proxy_for

__all__ = ["ProxyConnector"]


class ProxyConnector(aiohttp.TCPConnector):
    """A session's `connector` that honours the proxy variables.

    aiohttp's own `trust_env` skips HTTPS_PROXY for wss://, and fails on some `.netrc` files.
    """

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **options: Any) -> Connection:
        if address := proxy_for(str(req.url)):
            # aiohttp's errors quote the proxy's address, so the login goes into a header.
            proxy, login = URL(address), {}
            if proxy.user or proxy.password:
                login["Proxy-Authorization"] = aiohttp.encode_basic_auth(
                    proxy.user or "", proxy.password or ""
                )
            req.update_proxy(proxy.origin(), None, login)
            if not req.is_ssl():  # With no tunnel, the request itself goes to the proxy.
                req.headers.update(login)
        return await super().connect(req, *args, **options)
