"""What a message quotes. DMs and groups name a message by an index, and guilds by its id."""

import urllib.parse

import attrs

from channel_router_qqbot._api import Api
from channel_router_qqbot._chats import Chat
from channel_router_qqbot._inbound import read_quote
from channel_sdk import InboundMessage, Json, Quote, RecentMessages

_QUOTE_TYPE = 103


class Quotes:
    def __init__(self, api: Api, bot: Json, recent: RecentMessages) -> None:
        self._api = api
        self._bot = bot
        self._recent = recent

    def note_received(self, message: InboundMessage, data: Json) -> None:
        is_in_guild = Chat.parse(message.chat_id).is_in_guild
        self._recent.add(message if is_in_guild else attrs.evolve(message, id=_scene(data, "msg_idx")))

    def note_sent(self, chat: Chat, name: str | None, text: str) -> None:
        self._recent.add(InboundMessage(chat.id, self._bot["id"], text, name, self._bot.get("username")))

    def forget(self, chat: Chat, message_id: str) -> None:
        self._recent.remove(chat.id, message_id)

    def read(self, chat: Chat, data: Json) -> Quote | None:
        """Return the quote in an event, which may be only an id."""
        elements = data.get("msg_elements") if data.get("message_type") == _QUOTE_TYPE else None
        element = elements[0] if elements else {}
        if chat.is_in_guild:
            name = (data.get("message_reference") or {}).get("message_id")
        else:
            name = _scene(data, "ref_msg_idx") or element.get("msg_idx")
        quote = read_quote(element, name, chat, self._bot)
        # QQ often leaves the author out.
        if quote.id and not quote.sender_id and (known := self._recent.get(chat.id, quote.id)):
            quote = attrs.evolve(quote, sender_id=known.sender_id, sender_name=known.sender_name)
        return quote if quote.id or quote.content or quote.attachments else None

    async def fetch(self, chat: Chat, name: str) -> Quote | None:
        known = self._recent.get(chat.id, name)
        # Only a guild's channel can be asked. Dots alone would be a step up the path.
        if known or chat.kind != "guild" or not name.strip("."):
            return known
        answer = await self._api.call("GET", f"{chat.path}/messages/{urllib.parse.quote(name, safe='')}")
        found = answer.get("message", answer)
        return read_quote(found, name, chat, self._bot) if found.get("channel_id") == chat.target else None


def _scene(data: Json, key: str) -> str | None:
    entries = (entry.partition("=") for entry in (data.get("message_scene") or {}).get("ext") or ())
    return next((value for name, _, value in entries if name == key), None)
