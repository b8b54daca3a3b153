"""Reading messages whose meaning depends on earlier ones: edits, and the comment on a forward."""

from datetime import datetime, timedelta

import attrs

from channel_router_discord._inbound import Bot, Chat, read_message
from channel_sdk import BoundedDict, Host, InboundMessage, Json

#: Messages of which a hash is kept, to tell an edit from an update that changed nothing.
MAX_KNOWN_MESSAGES = 10_000
#: Senders whose latest forward is remembered.
MAX_FORWARDERS = 1_000
#: An update that names an older edit is about something else, such as a pin.
MAX_EDIT_AGE = timedelta(hours=1)
#: The comment on a forward is a message of its own, which follows within this time.
COMMENT_GAP = timedelta(seconds=2)


class Reader:
    def __init__(self, bot: Bot, host: Host) -> None:
        self._bot, self._host = bot, host
        self._hashes: BoundedDict[str, int] = BoundedDict(MAX_KNOWN_MESSAGES)
        #: By channel and sender, the time and the batch of a forward that may yet get its comment.
        self._forwards: BoundedDict[tuple[str, str], tuple[datetime, str]] = BoundedDict(MAX_FORWARDERS)

    def message(self, data: Json, chat: Chat) -> InboundMessage | None:
        if not (message := read_message(data, chat, self._bot, self._host)):
            return None
        self._hashes[data["id"]] = _hash(data)
        speaker, time = (data["channel_id"], message.sender_id), datetime.fromisoformat(data["timestamp"])
        last = self._forwards.pop(speaker, None)
        batch_id = last[1] if last and time - last[0] <= COMMENT_GAP else None
        if data.get("message_snapshots"):
            batch_id = batch_id or data["id"]
            self._forwards[speaker] = time, batch_id
        return attrs.evolve(message, batch_id=batch_id) if batch_id else message

    def is_edit(self, data: Json) -> bool:
        """Whether an update changed what somebody else wrote. Previews and pins are updates too."""
        if not data.get("edited_timestamp") or data["author"]["id"] == self._bot.id:
            return False
        age = self._host.now() - datetime.fromisoformat(data["edited_timestamp"])
        return age <= MAX_EDIT_AGE and self._hashes.get(data["id"]) != _hash(data)

    def edit(self, data: Json, chat: Chat) -> InboundMessage | None:
        if not (message := read_message(data, chat, self._bot, self._host)):
            return None
        self._hashes[data["id"]] = _hash(data)
        # After a restart a pin can repeat an edit, and the router then knows it by this id.
        edit_id = f"{data['id']}@{data['edited_timestamp']}"
        time = datetime.fromisoformat(data["edited_timestamp"])
        return attrs.evolve(message, id=edit_id, replaces=message.id, timestamp=time)


def _hash(data: Json) -> int:
    return hash((data["content"], *(file["id"] for file in data["attachments"])))
