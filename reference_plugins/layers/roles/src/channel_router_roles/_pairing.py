"""Strangers' requests to be let in. A code names a request: knowing it grants nothing."""

import secrets

import attrs

from channel_router_roles._config import Sender
from channel_router_roles._directory import storage_key
from channel_sdk import BoundedDict, ChannelMessage, Host, Json, UsageError

#: Seconds for which a code can be approved.
CODE_SECONDS = 3600
#: Times that a stranger is told one code. Further messages get no answer until it expires.
MAX_ATTEMPTS = 3
#: Requests that may wait on one channel: more than an operator reads through in a code's lifetime.
MAX_REQUESTS = 100
#: Characters of a stranger's name that are kept for the operator to see.
MAX_NAME_LENGTH = 64
#: Requests whose latest message is remembered.
MAX_ANSWERED = 10_000

_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # without 0, O, 1 and I


@attrs.frozen
class Request:
    channel: str
    sender_id: str
    name: str
    code: str
    expires_at: float
    attempts: int = 0
    #: The DM in which it was made.
    chat_id: str | None = None


@attrs.define
class Pairing:
    _host: Host
    #: By request, the message that was last answered. A redelivery must not count as another reply.
    _answered: BoundedDict[str, tuple[str, str, str]] = attrs.field(
        factory=lambda: BoundedDict(MAX_ANSWERED), init=False
    )

    async def request(self, message: ChannelMessage) -> tuple[str | None, bool]:
        """Return a stranger's code, if the limits allow one, and whether they are to be told it."""
        key = storage_key("request", message.channel_id, message.sender_id)
        now = self._host.now().timestamp()
        if stored := await self._host.storage.get(key):
            request = Request(**stored)
        elif len(await self.waiting(message.channel_id)) >= MAX_REQUESTS:
            return None, False
        else:
            name = "".join(filter(str.isprintable, (message.sender_name or "")[:MAX_NAME_LENGTH]))
            code = "".join(secrets.choice(_ALPHABET) for _ in range(8))
            request = Request(
                message.channel_id, message.sender_id, name, code, now + CODE_SECONDS, chat_id=message.chat_id
            )
        telling = request.code, message.chat_id, message.id or ""
        if message.id and self._answered.get(key) == telling:
            return request.code, True
        if request.attempts >= MAX_ATTEMPTS or request.expires_at <= now:
            return request.code, False
        is_told = False

        def count(current: Json) -> Json:
            nonlocal is_told
            latest = Request(**current) if current else request
            was_closed = bool(stored) and not current  # a code that has been used must not come back
            is_told = not was_closed and latest.attempts < MAX_ATTEMPTS
            return attrs.asdict(attrs.evolve(latest, attempts=latest.attempts + 1)) if is_told else current

        counted = await self._host.storage.update(key, count, ttl=request.expires_at - now)
        code = counted["code"] if counted else request.code
        if is_told:
            self._answered[key] = code, message.chat_id, message.id or ""
        return code, is_told

    async def waiting(self, channel: str | None) -> list[Request]:
        """Return the requests of one channel, or of all, oldest first."""
        prefix = storage_key("request", channel) if channel else "request:"
        requests = (Request(**stored) for stored in (await self._host.storage.items(prefix)).values())
        return sorted(requests, key=lambda request: request.expires_at)

    async def find(self, code: str, channel: str | None) -> Sender:
        for request in await self.waiting(channel):
            if request.code == code.upper():
                return request.channel, request.sender_id
        raise UsageError(
            "No waiting request has that code. It may have expired: the sender can write again for a new one."
        )

    async def close(self, sender: Sender) -> None:
        await self._host.storage.delete(storage_key("request", *sender))

    async def forget(self, channel: str, sender_id: str | None, chat_id: str | None) -> bool:
        """Close the request of a sender, or the one that was made in a chat. Return whether there was one."""
        waiting = await self.waiting(channel)
        meant = [r for r in waiting if (r.sender_id == sender_id if sender_id else r.chat_id == chat_id)]
        for request in meant:
            await self.close((channel, request.sender_id))
            self._answered.pop(storage_key("request", channel, request.sender_id), None)
        return bool(meant)
