"""The proxy variables."""

from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from channel_sdk._errors import FatalError

__all__ = ["proxy_for"]


def proxy_for(url: str) -> str | None:
    """Return the proxy for an HTTP or WebSocket address, or None. It may hold a password: do not log it.

    Give it to `websockets.connect`. httpx2 reads the variables itself. A malformed one raises a `FatalError`
    that does not quote its password.
    """
    target, proxies = urlsplit(url), getproxies()
    scheme = target.scheme.replace("ws", "http")
    variable = scheme if scheme in proxies else "all"
    hosts = target.netloc.rpartition("@")[2], target.hostname or ""  # NO_PROXY has `::1` without brackets.
    if not (address := proxies.get(variable)) or any(map(proxy_bypass, hosts)):
        return None
    with suppress(ValueError):
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        is_whole = proxy.netloc.count("@") == address.count("@")  # A `/` or `#` in a password ends the host.
        if is_whole and proxy.scheme in ("http", "https") and proxy.hostname and proxy.port != 0:
            login = "" if proxy.username is None else f"{proxy.username}:{proxy.password or ''}@"
            return f"{proxy.scheme}://{login}{proxy.netloc.rpartition('@')[2]}"
    # The libraries' own errors quote the password.
    raise FatalError(
        f"{variable.upper()}_PROXY is not like http://[user:password@]host:port: "
        f"change it, or add {target.hostname} to NO_PROXY"
    )
