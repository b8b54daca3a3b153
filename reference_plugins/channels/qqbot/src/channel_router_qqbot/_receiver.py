"""What is done with an event, however it came."""

import attrs

from channel_router_qqbot._chats import Chat
from channel_router_qqbot._inbound import MESSAGE_EVENTS, quoted_index, read_message
from channel_sdk import Emit, Host, Json, skipping_unreadable


@attrs.frozen
class Receiver:
    _host: Host
    _bot: Json
    _emit: Emit

    async def take(self, event: Json, data: Json) -> None:
        """Return once the event may be acknowledged."""
        with skipping_unreadable(self._host):
            if event in MESSAGE_EVENTS:
                await self._take_message(event, data)
            elif event in ("MESSAGE_DELETE", "PUBLIC_MESSAGE_DELETE"):
                recalled = data["message"]
                await self._host.forget_message(Chat("guild", recalled["channel_id"]).id, recalled["id"])
            else:
                self._host.logger.debug("skipped an event of type %r", event)

    async def _take_message(self, event: str, data: Json) -> None:
        if (message := read_message(event, data, self._bot)) is None:
            return
        is_talk = message.is_group and not message.mentions_bot
        if is_talk and (index := quoted_index(data)) and await self._host.storage.get(f"sent:{index}"):
            message = attrs.evolve(message, mentions_bot=True)
        await self._emit(message)
