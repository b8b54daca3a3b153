"""One instance's key-value space in the store."""

import json
from urllib.parse import quote, unquote

import attrs

from channel_sdk import Json
from router_core.services import Services

MAX_KEY_CHARACTERS = 1_000
MAX_VALUE_BYTES = 1_000_000


def store_name(text: str) -> str:
    """Stores are promised ASCII names. This encoding keeps prefixes."""
    return quote(text, safe="/:", errors="surrogatepass")


@attrs.frozen
class Space:
    _services: Services
    _name: str = attrs.field(converter=store_name)

    async def get(self, key: str) -> Json:
        value = await self._call("read_value", key=_checked(key), now=self._services.now())
        return None if value is None else json.loads(value)

    async def set(self, key: str, value: Json, *, ttl: float | None = None) -> None:
        if len(text := json.dumps(value)) > MAX_VALUE_BYTES:
            raise ValueError(f"a stored value may take {MAX_VALUE_BYTES:,} bytes as JSON, not {len(text):,}")
        expires_at = None if ttl is None else self._services.now() + ttl
        await self._call("write_value", key=_checked(key), value=text, expires_at=expires_at)

    async def delete(self, key: str) -> None:
        await self._call("write_value", key=_checked(key), value=None, expires_at=None)

    async def items(self, prefix: str = "") -> dict[str, Json]:
        values = await self._call("read_values", prefix=_checked(prefix), now=self._services.now())
        return {unquote(key, errors="surrogatepass"): json.loads(value) for key, value in values.items()}

    async def _call(self, hook: str, **offered: object) -> Json:
        # Not through `Instance.call`: this runs in the plugin's task, which may really be cancelled.
        return await self._services.store.hooks.call(hook, {"space": self._name, **offered})


def _checked(key: str) -> str:
    if len(key) > MAX_KEY_CHARACTERS:
        raise ValueError(f"a key may have {MAX_KEY_CHARACTERS:,} characters, not {len(key):,}")
    return store_name(key)
