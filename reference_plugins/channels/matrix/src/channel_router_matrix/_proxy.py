"""The proxy variables, for aiohttp."""

from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from channel_sdk import FatalError


async def use_proxy(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp's `trust_env` passes over an https:// proxy, and fails on a token if `.netrc` has a login."""
    proxies, url = getproxies(), request.url
    if (proxy := proxies.get(url.scheme) or proxies.get("all")) and not proxy_bypass(
        f"{url.host}:{url.port}"
    ):
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        if not proxy.lower().startswith(("http://", "https://")):
            raise FatalError(f"only an HTTP proxy can be used: set one, or put {url.host} in NO_PROXY")
        request.update_proxy(URL(proxy), None, None)
    return await handler(request)
