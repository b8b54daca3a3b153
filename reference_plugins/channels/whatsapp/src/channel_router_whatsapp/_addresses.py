"""Addressing a send. A person's number goes before their id, since a test number writes to no id."""

import re
from datetime import timedelta

from channel_sdk import ChannelMessage, Host, InboundMessage, Json, PermanentError

#: How long after a message WhatsApp lets it be answered. Its sender's number is used for no longer.
ANSWER_WINDOW = timedelta(hours=24)
#: Tells our buttons and labels from those of other programs that send from the same number.
OWN_PREFIX = "channel-router:"

_SCOPED_ID = re.compile(r"[A-Z]{2}\.(ENT\.)?[A-Za-z0-9]{1,128}")
_NUMBER = re.compile(r"\+?[0-9]+")
#: Stored in place of a number that may have a new owner.
_GIVEN_UP = ""


async def address_of(host: Host, chat_id: str, reply_to: ChannelMessage | None) -> dict[str, str]:
    """Return the fields of a send that say where it goes."""
    if _NUMBER.fullmatch(chat_id):
        return _to_number(chat_id)
    if _SCOPED_ID.fullmatch(chat_id):
        number = await host.storage.get(f"number:{chat_id}")
        if number is None and reply_to and reply_to.sender_id == chat_id:  # A stranger's is not stored.
            number = host.now() - reply_to.time < ANSWER_WINDOW and _number_of(reply_to)
        if not number:
            return {"recipient_type": "individual", "recipient": chat_id}
        # The status of a failure names only the number, but repeats this label.
        return _to_number(number) | {"biz_opaque_callback_data": OWN_PREFIX + chat_id}
    if not re.fullmatch(r"[\w+/=@.:-]{1,256}", chat_id, re.ASCII):
        raise PermanentError(f"{chat_id!r:.100} is not a WhatsApp id, or a phone number without spaces")
    return {"recipient_type": "group", "to": chat_id}


async def remember_number(host: Host, message: InboundMessage) -> None:
    """For sends that answer no message, which may come from another node."""
    key, number = f"number:{message.sender_id}", _number_of(message)
    if not number or message.is_group or not _may_store(host, message.sender_id):
        return
    if await host.storage.get(key) != _GIVEN_UP:
        age = host.now() - (message.timestamp or host.now())
        await host.storage.set(key, number, ttl=(ANSWER_WINDOW - age).total_seconds())


async def retire_number(host: Host, notice: Json) -> None:
    """A notice of a new number names the old one, the old id, or both."""
    numbers = await host.storage.items("number:")
    keys = {key for key, number in numbers.items() if number == notice.get("from")}
    if _may_store(host, old_id := notice["system"].get("previous_user_id", "")):
        keys.add(f"number:{old_id}")
    for key in keys:
        await host.storage.set(key, _GIVEN_UP, ttl=ANSWER_WINDOW.total_seconds())


async def forget_number(host: Host, identifier: str) -> None:
    if _SCOPED_ID.fullmatch(identifier):
        await host.storage.delete(f"number:{identifier}")


def _may_store(host: Host, sender_id: str) -> bool:
    return bool(_SCOPED_ID.fullmatch(sender_id)) and host.has_admitted(sender_id)


def _number_of(message: InboundMessage) -> str | None:
    number = str(message.metadata.get("phone_number"))
    return number if _NUMBER.fullmatch(number) else None


def _to_number(number: str) -> dict[str, str]:
    # Without the plus sign, Meta may put the business's own country code in front.
    return {"recipient_type": "individual", "to": "+" + number.removeprefix("+")}
