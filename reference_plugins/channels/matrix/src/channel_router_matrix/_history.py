"""Looking up an earlier event, with its latest edit."""

from contextlib import suppress

import anyio
import attrs
import nio  # type: ignore[import-untyped]

from channel_router_matrix._client import Client
from channel_router_matrix._events import EVENT_ID, Room, edit_target, read_edit, read_message
from channel_sdk import InboundMessage, PermanentError, Quote, TemporaryError

#: Seconds for which a look-up can hold up the sync loop, and for which none is made after one has failed.
LOOK_UP_SECONDS = 5
PAUSE_SECONDS = 30


@attrs.frozen
class Found:
    """Both are decrypted, if their keys are here."""

    event: nio.Event
    #: The homeserver's choice, which need not be a valid edit.
    edit: nio.Event | None

    def edited_by(self, edit: nio.Event, room: Room) -> InboundMessage | None:
        """Return the message as `edit` leaves it, or None if that is no valid edit of it."""
        if is_message(self.event) and is_message(edit) and edit.decrypted == self.event.decrypted:
            return read_edit(edit.source, self.event.source, room)
        return None

    def is_superseded(self, edit: nio.Event, room: Room) -> bool:
        if self.edit is None or self.edited_by(self.edit, room) is None:
            return False
        return (self.edit.server_timestamp, self.edit.event_id) > (edit.server_timestamp, edit.event_id)

    def as_quote(self, room: Room) -> Quote | None:
        # An edit outlives the redaction of its original, so it is never quoted by itself.
        if not is_message(self.event) or edit_target(self.event.source["content"]):
            return None
        message = (self.edit and self.edited_by(self.edit, room)) or read_message(self.event.source, room)
        if message is None:
            return None
        author = message.sender_id, message.sender_name
        return Quote(message.content, *author, self.event.event_id, message.attachments)


def is_message(event: nio.Event) -> bool:
    """Not so once it is redacted, or while its key is missing."""
    return isinstance(event, nio.RoomMessage | nio.RoomEncryptedMedia) and "state_key" not in event.source


async def find_event(client: Client, room_id: str, event_id: str) -> Found | None:
    """Return None if the room has no such event for the bot. A sender may have made the id up."""
    if not EVENT_ID.fullmatch(event_id):
        return None
    try:
        # nio's own request loses the latest edit when it decrypts.
        source = await client.request("GET", "rooms", room_id, "event", event_id)
    except PermanentError:
        return None
    if "type" not in source:
        raise TemporaryError("the homeserver's answer is not an event")
    edit = None
    match source:
        case {"unsigned": {"m.relations": {"m.replace": {"type": str(), "content": dict()} as latest}}}:
            edit = client.open_event(room_id, latest)
    return Found(client.open_event(room_id, source), edit)


class LookUps:
    """`find_event` for the sync loop, where every room waits for it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._paused_until = float("-inf")

    async def find(self, room_id: str, event_id: str) -> Found | None:
        """Try twice, and then raise `TemporaryError`."""
        if anyio.current_time() < self._paused_until:
            raise TemporaryError("a look-up has just failed")
        try:
            with anyio.fail_after(LOOK_UP_SECONDS):
                with suppress(TemporaryError):
                    return await find_event(self._client, room_id, event_id)
                return await find_event(self._client, room_id, event_id)
        except (TemporaryError, TimeoutError) as error:
            self._paused_until = anyio.current_time() + PAUSE_SECONDS
            raise TemporaryError(str(error) or "the homeserver did not answer in time") from None
