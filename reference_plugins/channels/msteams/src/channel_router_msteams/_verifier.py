"""Proving that a request comes from the Bot Connector, whose token is all the proof there is."""

from datetime import UTC, datetime, timedelta

import anyio
import httpx2
import jwt

from channel_router_msteams._config import Config
from channel_sdk import Host, Json, TemporaryError
from channel_sdk.http import network_errors

#: Seconds by which Microsoft's clock may differ from ours.
CLOCK_SKEW = 300
#: Keys are fetched again at this age, and used until the next one while that keeps failing.
KEYS_FRESH = timedelta(days=1)
KEYS_USABLE = timedelta(days=5)
#: The least time between two fetches, since anybody can name an unknown key.
FETCH_INTERVAL = timedelta(minutes=5)
#: Seconds for each of the two requests of a fetch, which a webhook waits for.
FETCH_SECONDS = 4


class Refused(Exception):
    """The text is one of a few fixed reasons, and quotes nothing of the request."""


class Verifier:
    def __init__(self, config: Config, client: httpx2.AsyncClient, host: Host) -> None:
        self._config = config
        self._client = client
        self._host = host
        self._keys: dict[str, Json] = {}
        self._fetched_at = self._tried_at = datetime.min.replace(tzinfo=UTC)
        self._fetching = anyio.Lock()

    async def service_url(self, authorization: str) -> str:
        """Check the header's token, and return the address that it vouches for."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Refused("it has no token")
        app_id = self._config.app_id.lower()
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid", ""))
            claims = jwt.decode(
                token,
                jwt.PyJWK(key, "RS256"),
                algorithms=["RS256"],
                issuer=self._config.issuer,
                audience=[app_id, f"api://{app_id}", f"api://botid-{app_id}"],
                leeway=CLOCK_SKEW,
                options={"require": ["exp", "serviceurl"]},
            )
        except jwt.InvalidAudienceError:
            raise Refused("its token is for another app: check `app_id`") from None
        except jwt.InvalidIssuerError:
            raise Refused("its token has another issuer: check `issuer`") from None
        except (jwt.ExpiredSignatureError, jwt.ImmatureSignatureError):
            raise Refused("its token is not valid now: check this machine's clock") from None
        except jwt.PyJWTError:
            raise Refused("its token is malformed, incomplete or wrongly signed") from None
        if "msteams" not in (key.get("endorsements") or ["msteams"]):
            raise Refused("its key is not endorsed for Teams")
        return str(claims["serviceurl"]).rstrip("/")

    async def fetch_keys(self) -> None:
        self._tried_at = now = self._host.now()
        try:
            metadata = await self._get(self._config.openid_url)
            keys = (await self._get(metadata["jwks_uri"]))["keys"]
            self._keys = {key["kid"]: key for key in keys}
        except (httpx2.HTTPStatusError, httpx2.InvalidURL, LookupError, TypeError, ValueError):
            raise TemporaryError("Microsoft's signing keys could not be read: check `openid_url`") from None
        self._fetched_at = now

    async def _get(self, url: str) -> Json:
        with network_errors("Microsoft's key server"):
            return (await self._client.get(url, timeout=FETCH_SECONDS)).raise_for_status().json()

    async def _key(self, key_id: str) -> Json:
        now = self._host.now()
        is_stale = now - self._fetched_at >= KEYS_FRESH
        if key_id not in self._keys or (is_stale and not self._fetching.locked()):
            await self._refresh()
        if key_id in self._keys and now - self._fetched_at < KEYS_USABLE:
            return self._keys[key_id]
        if self._tried_at > self._fetched_at:
            raise TemporaryError("a request cannot be checked until Microsoft's signing keys can be fetched")
        raise Refused("its token names an unknown key: check `openid_url`")

    async def _refresh(self) -> None:
        async with self._fetching:
            if self._host.now() - self._tried_at >= FETCH_INTERVAL:
                try:
                    await self.fetch_keys()
                except TemporaryError as error:
                    self._host.logger.warning("keeping the old signing keys: %s", error)
