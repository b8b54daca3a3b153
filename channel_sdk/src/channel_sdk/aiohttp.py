"""For adapters whose platform library is built on aiohttp. Needs the extra `aiohttp`."""

from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from channel_sdk.proxies import proxy_for

__all__ = ["ProxyConnector"]


class ProxyConnector(aiohttp.TCPConnector):
    """Honours the proxy variables. `trust_env` skips HTTPS_PROXY for wss://, and fails on some `.netrc`s."""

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
