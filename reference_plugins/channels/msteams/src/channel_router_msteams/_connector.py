"""Calls to the Bot Connector, with its failures turned into the contract's errors."""

from urllib.parse import quote

import attrs
import httpx2

from channel_router_msteams._config import Config
from channel_sdk import ChannelRouterError, FatalError, Host, Json, Pacer, PermanentError, TemporaryError
from channel_sdk.http import json_object, network_errors, status_error
from channel_sdk.tokens import AccessToken, Grant

#: Seconds before its expiry at which a token is replaced.
TOKEN_MARGIN = 300
#: Sends that one conversation takes, in so many seconds.
CONVERSATION_RATES = ((1800, 3600), (60, 30), (8, 2), (7, 1))
TENANT_SENDS_PER_SECOND = 50

#: What to change, for Entra's AADSTS codes.
_LOGIN_ADVICE = {
    7000215: "set `app_secret` to the Value of a client secret, not its ID",
    7000222: "the client secret has expired: make a new one, and set `app_secret`",
    700016: "the tenant has no such app: check `app_id` and `tenant_id`",
    90002: "there is no such tenant: check `tenant_id`",
}


@attrs.frozen
class Address:
    """Where a chat is reached. It comes only from a verified request."""

    service_url: str
    tenant: str
    is_personal: bool


@attrs.frozen
class Conversation:
    """A chat, or one thread of a channel."""

    id: str
    address: Address


class Connector:
    def __init__(self, config: Config, client: httpx2.AsyncClient, host: Host) -> None:
        self._config = config
        self._client = client
        self.bot_id = f"28:{config.app_id.lower()}"
        self.token = AccessToken(host, self._log_in, margin=TOKEN_MARGIN)
        self._conversation_paces = [Pacer(*rate) for rate in CONVERSATION_RATES]
        self._tenant_pace = Pacer(TENANT_SENDS_PER_SECOND, 1)

    async def post(self, conversation: Conversation, activity: Json) -> str | None:
        response = await self._call("POST", conversation, "", activity)
        message_id = (json_object(response) or {}).get("id")
        return str(message_id) if message_id else None

    async def replace(self, conversation: Conversation, message_id: str, activity: Json) -> None:
        await self._call("PUT", conversation, f"/{quote(message_id, safe='')}", activity | {"id": message_id})

    async def delete(self, conversation: Conversation, message_id: str) -> None:
        await self._call("DELETE", conversation, f"/{quote(message_id, safe='')}", None)

    async def member(self, conversation: Conversation, member_id: str) -> Json:
        response = await self._request("GET", conversation, f"members/{quote(member_id, safe='')}", None)
        return json_object(response) or {}

    async def _call(self, method: str, to: Conversation, tail: str, activity: Json) -> httpx2.Response:
        for pace in self._conversation_paces:
            await pace.wait(to.id.partition(";")[0])  # A channel's threads share its allowance.
        if activity:
            activity = activity | {"from": {"id": self.bot_id}, "conversation": {"id": to.id}}
        return await self._request(method, to, f"activities{tail}", activity)

    async def _request(self, method: str, to: Conversation, path: str, activity: Json) -> httpx2.Response:
        await self._tenant_pace.wait(to.address.tenant)
        url = f"{to.address.service_url}/v3/conversations/{quote(to.id, safe='')}/{path}"
        token = await self.token.get()
        with network_errors("Teams"):
            response = await self._client.request(method, url, json=activity, headers=bearer(token))
            if response.status_code == 401:
                token = await self.token.get(refused=token)
            # Microsoft's table of errors says not to repeat a 500, but its own .NET SDK does.
            if response.status_code in (401, 500):
                response = await self._client.request(method, url, json=activity, headers=bearer(token))
        if not response.is_success:
            raise _error(response, self._config.is_home(to.address.tenant))
        return response

    async def _log_in(self, _: str) -> Grant:
        config = self._config
        url = f"{config.login_url.rstrip('/')}/{config.login_tenant or config.tenant_id}/oauth2/v2.0/token"
        form = {
            "grant_type": "client_credentials",
            "client_id": config.app_id,
            "client_secret": config.app_secret.reveal(),
            # In each of Microsoft's clouds, the issuer of the requests is the audience of the answers.
            "scope": f"{config.issuer}/.default",
        }
        with network_errors("Microsoft's login service"):
            response = await self._client.post(url, data=form)
        match json_object(response):
            case {"access_token": str(token), "expires_in": int(seconds)} if response.is_success:
                return Grant(token, seconds)
            case {"error_codes": [int(code), *_]} if response.status_code in (400, 401, 403):
                advice = _LOGIN_ADVICE.get(code, "check `app_id`, `app_secret` and `tenant_id`")
                raise FatalError(f"Microsoft refused the login (AADSTS{code}): {advice}")
            case _:
                error = status_error(response, "Microsoft's login service gave no token: check `login_url`")
                raise error if isinstance(error, TemporaryError) else TemporaryError(str(error))


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def _error(response: httpx2.Response, is_home: bool) -> ChannelRouterError:
    match json_object(response):
        case {"error": {"code": code, "message": message}} | {"errorCode": code, "message": message}:
            text = f"Teams refused the request: {code}: {message!s:.300}"
        case _:
            code, text = None, "Teams refused the request"
    if response.status_code == 401:
        advice = "check that an Azure Bot has this `app_id`, and its type against `login_tenant`"
        # One other tenant's refusal must not stop the bot for all of them.
        return (FatalError if is_home else PermanentError)(f"{text}; {advice}")
    if code == "BotDisabledByAdmin":  # An app policy may apply to this one user.
        return PermanentError(f"{text}; have the app allowed in the Teams admin center")
    if (response.status_code, code) == (500, "ServiceError"):  # A lasting one would hold up the chat.
        return PermanentError(text)
    if response.status_code == 412:  # Two writes to the conversation met.
        return TemporaryError(text)
    return status_error(response, text)
