"""What is done with an event, however it came."""

import attrs

from channel_router_qqbot._chats import Chat
from channel_router_qqbot._inbound import MESSAGE_EVENTS, read_message
from channel_router_qqbot._quotes import Quotes
from channel_sdk import Emit, Host, InboundMessage, Json, skipping_unreadable

#: For each event: the kind of chat, and the field of the deleted message that names it.
_DELETE_EVENTS = {
    "MESSAGE_DELETE": ("guild", "channel_id"),
    "PUBLIC_MESSAGE_DELETE": ("guild", "channel_id"),
    "DIRECT_MESSAGE_DELETE": ("guild-dm", "guild_id"),
}


@attrs.frozen
class Receiver:
    _host: Host
    _bot: Json
    _quotes: Quotes
    _emit: Emit

    async def take(self, event: Json, data: Json, cursor: dict[str, Json] | None = None) -> None:
        """Return once the event may be acknowledged, and the `cursor` is stored."""
        with skipping_unreadable(self._host):
            if event in MESSAGE_EVENTS:
                if message := await self._read(event, data):
                    await self._emit(*([] if message.is_from_me else [message]), values=cursor)
                    self._quotes.note_received(message, data)
                    return
            elif event in _DELETE_EVENTS:
                kind, field = _DELETE_EVENTS[event]
                chat, message_id = Chat(kind, data["message"][field]), data["message"]["id"]
                self._quotes.forget(chat, message_id)
                await self._host.forget_message(chat.id, message_id)
            else:
                self._host.logger.debug("skipped an event of type %r", event)
        if cursor:
            await self._emit(values=cursor)

    async def _read(self, event: str, data: Json) -> InboundMessage | None:
        if (message := read_message(event, data, self._bot)) is None or message.quoted:
            return message
        with skipping_unreadable(self._host, "quote"):
            if quote := self._quotes.read(Chat.parse(message.chat_id), data):
                message = attrs.evolve(message, quoted=quote)
                if message.is_group and not message.mentions_bot:
                    is_ours = quote.sender_id == self._bot["id"]
                    is_ours = is_ours or bool(await self._host.storage.get(f"sent:{quote.id}"))
                    message = attrs.evolve(message, mentions_bot=is_ours)
        return message
