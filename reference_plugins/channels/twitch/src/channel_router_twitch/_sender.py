"""Sending, at a pace that never earns Twitch's penalty of an hour's silence."""

import re

import anyio

from channel_router_twitch._helix import Helix
from channel_sdk import Host, Json, Pacer, PermanentError, TemporaryError

#: Code points in a chat message or a whisper, and in a whisper to somebody who has whispered first.
MAX_LENGTH = 500
MAX_ANSWERING_WHISPER_LENGTH = 10_000
#: Twitch puts "@login " before a reply, and a login has up to 25 characters.
REPLY_PREFIX_LENGTH = 27
#: An account may send 20 chat messages in 30 s. The rest of the window allows for a slow request.
CHAT_MESSAGES = 20
CHAT_WINDOW_SECONDS = 35
#: Seconds between two messages in one chat.
CHAT_GAP = 1.0
#: Seconds to wait after each kind of drop that is temporary.
_DROP_WAITS = {"msg_duplicate": 30.0, "msg_ratelimit": 30.0, "msg_slowmode": 10.0}

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
#: Twitch's own prefixes and the usual one of other bots, behind anything that a parser might trim.
_COMMAND = re.compile(r"^(?=[\s\u200b-\u200f\u2060\ufeff]*[/.!])")


def defuse(text: str) -> str:
    """Keep a message from being a command. The mark is visible, since an invisible one may be trimmed."""
    return _COMMAND.sub("» ", _CONTROLS.sub(" ", text))


class Sender:
    def __init__(self, helix: Helix, bot_id: str, host: Host) -> None:
        self._helix = helix
        self._bot_id = bot_id
        self._host = host
        self._count_key = f"sent:{bot_id}"
        self._started = anyio.current_time()
        self._quiet_until: dict[str, float] = {}
        self._whisper_paces = (Pacer(100, 62), Pacer(3, 1.2))

    async def chat(self, chat_id: str, text: str, parent_id: str | None) -> str:
        if chat_id in self._quiet_until:
            await anyio.sleep_until(self._quiet_until[chat_id])
        elif await self._host.storage.get(self._count_key):  # It may have spoken here just before a restart.
            await anyio.sleep_until(self._started + CHAT_GAP)
        await self._count_a_message()
        body = {"broadcaster_id": chat_id, "sender_id": self._bot_id, "message": text}
        if parent_id:
            body["reply_parent_message_id"] = parent_id
        try:
            results = await self._helix.call("POST", "chat/messages", body=body)
        finally:
            # From the end of the request, so that a slow one cannot arrive just before the next.
            self._quiet_until[chat_id] = anyio.current_time() + CHAT_GAP
        match results:
            case [{"is_sent": True, "message_id": str(message_id)}]:
                return message_id
            case [{"is_sent": False} as result]:
                raise _dropped(result.get("drop_reason") or {})
        raise TemporaryError("Twitch did not say whether it posted the message")

    async def whisper(self, user_id: str, text: str) -> None:
        for pace in self._whisper_paces:
            await pace.wait()
        await self._helix.call(
            "POST", "whispers", body={"message": text}, from_user_id=self._bot_id, to_user_id=user_id
        )

    async def _count_a_message(self) -> None:
        """The count is stored, because a restart with a backlog would otherwise send twice the allowance."""

        def add(stored: Json) -> Json:
            now = self._host.now().timestamp()
            recent = [time for time in stored or () if time > now - CHAT_WINDOW_SECONDS]
            if len(recent) >= CHAT_MESSAGES:
                wait = min(recent) + CHAT_WINDOW_SECONDS - now
                raise TemporaryError("waiting for Twitch's rate limit", retry_after=wait)
            return [*recent, now]

        await self._host.storage.update(self._count_key, add, ttl=CHAT_WINDOW_SECONDS)


def _dropped(reason: Json) -> TemporaryError | PermanentError:
    code = reason.get("code")
    text = f"Twitch did not post the message ({code}): {reason.get('message')}"
    # Any other may be waiting for a moderator, who would get it again with each try.
    return TemporaryError(text, _DROP_WAITS[code]) if code in _DROP_WAITS else PermanentError(text)
