"""Reading updates, whose meaning depends on earlier ones: edits, and what was sent in one go."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

import attrs

from channel_router_telegram._inbound import Bot, read_message, written
from channel_sdk import BoundedDict, Host, InboundMessage, Json, skipping_unreadable

#: Messages of which a hash is kept, to tell an edit from an update that changed nothing.
MAX_KNOWN_MESSAGES = 10_000
#: Senders whose latest forward is remembered.
MAX_FORWARDERS = 1_000
#: Telegram's clock counts whole seconds, so what was sent in one go can be dated this far apart.
SENT_TOGETHER_GAP = timedelta(seconds=1)

_Speaker = tuple[str, str | None, str]


class Updates:
    def __init__(self, bot: Bot, host: Host, first_start: int) -> None:
        self._bot, self._host, self._first_start = bot, host, first_start
        self._hashes: BoundedDict[tuple[str, str | None], int] = BoundedDict(MAX_KNOWN_MESSAGES)
        self._forwards: BoundedDict[_Speaker, InboundMessage] = BoundedDict(MAX_FORWARDERS)

    def read(self, page: list[Json], clicks: Mapping[int, InboundMessage]) -> list[InboundMessage]:
        """Return the messages and edits of one poll's updates in order, and among them these clicks."""
        messages = []
        for update in page:
            with skipping_unreadable(self._host, "update"):
                is_click = "callback_query" in update
                if message := clicks.get(update["update_id"]) if is_click else self._read(update):
                    messages.append(self._join_forwards(message) if _is_forward(message) else message)
                else:
                    self._host.logger.debug("skipped update %s: nothing new is written", update["update_id"])
        for comment, forward in _comments(messages):
            messages[comment] = attrs.evolve(messages[comment], batch_id=forward.batch_id)
        return messages

    def _read(self, update: Json) -> InboundMessage | None:
        data = update.get("edited_message") or update["message"]
        if data["date"] < self._first_start or not (message := read_message(data, self._bot, self._host)):
            return None
        key, text = (message.chat_id, message.id), written(data)
        # A reaction or a link's preview can come as an edit too, and nothing marks it.
        is_changed = text is not None and self._hashes.get(key) != hash(text)
        self._hashes[key] = hash(text)
        if "edited_message" not in update:
            return message
        if not (is_changed and message.id):
            return None
        return attrs.evolve(
            message,
            id=f"{message.id}@{update['update_id']}",
            replaces=message.id,
            timestamp=datetime.fromtimestamp(data["edit_date"], UTC),
            batch_id=None,
        )

    def _join_forwards(self, forward: InboundMessage) -> InboundMessage:
        """Even a first forward gets a batch, since the next may come with the next poll."""
        last = self._forwards.get(_speaker(forward))
        batch_id = last.batch_id if last and _sent_together(last, forward) else f"forward {forward.id}"
        # Without its words, so that there is nothing to erase.
        self._forwards[_speaker(forward)] = InboundMessage(
            "", "", "", timestamp=forward.timestamp, batch_id=batch_id
        )
        return attrs.evolve(forward, batch_id=batch_id)


def _comments(messages: list[InboundMessage]) -> Iterator[tuple[int, InboundMessage]]:
    """Yield the index of each message that its sender sent with a forward, and that forward."""
    latest: dict[_Speaker, int] = {}
    for index, message in enumerate(messages):
        previous, latest[_speaker(message)] = latest.get(_speaker(message)), index
        if previous is not None and _sent_together(messages[previous], message):
            for comment, forward in ((previous, message), (index, messages[previous])):
                if _is_forward(forward) and not (messages[comment].batch_id or messages[comment].replaces):
                    yield comment, forward


def _is_forward(message: InboundMessage) -> bool:
    """A reply to a forward has such a quote too, but under the other message's id."""
    return bool(message.quoted and message.quoted.is_forward and message.quoted.id == message.id)


def _speaker(message: InboundMessage) -> _Speaker:
    return message.chat_id, message.thread_id, message.sender_id


def _sent_together(first: InboundMessage, second: InboundMessage) -> bool:
    return bool(
        first.timestamp and second.timestamp and abs(second.timestamp - first.timestamp) <= SENT_TOGETHER_GAP
    )
