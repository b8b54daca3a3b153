"""What is done with an event, however it came."""

import attrs

from channel_router_qqbot._chats import Chat
from channel_router_qqbot._inbound import MESSAGE_EVENTS, quoted_index, read_message
from channel_sdk import Emit, Host, InboundMessage, Json, skipping_unreadable


@attrs.frozen
class Receiver:
    _host: Host
    _bot: Json
    _emit: Emit

    async def take(self, event: Json, data: Json, cursor: dict[str, Json] | None = None) -> None:
        """Return once the event may be acknowledged, and the `cursor` is stored."""
        with skipping_unreadable(self._host):
            if event in MESSAGE_EVENTS:
                if message := await self._read(event, data):
                    await self._emit(message, values=cursor)
                    return
            elif event in ("MESSAGE_DELETE", "PUBLIC_MESSAGE_DELETE"):
                recalled = data["message"]
                await self._host.forget_message(Chat("guild", recalled["channel_id"]).id, recalled["id"])
            else:
                self._host.logger.debug("skipped an event of type %r", event)
        if cursor:
            await self._emit(values=cursor)

    async def _read(self, event: str, data: Json) -> InboundMessage | None:
        if (message := read_message(event, data, self._bot)) is None:
            return None
        is_talk = message.is_group and not message.mentions_bot
        if is_talk and (index := quoted_index(data)) and await self._host.storage.get(f"sent:{index}"):
            message = attrs.evolve(message, mentions_bot=True)
        return message
