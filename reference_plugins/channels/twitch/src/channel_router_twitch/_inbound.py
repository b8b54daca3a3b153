"""Reading EventSub's notifications."""

from collections.abc import Collection
from datetime import datetime

from channel_sdk import InboundMessage, Json, Quote

#: A user's id is also the id of their public chat, so the chat of their whispers needs another.
WHISPER_PREFIX = "whisper:"
#: In a reply's `metadata`, its thread's first message. A `thread_id` would split the conversation.
THREAD_ROOT = "thread_root"


def read_whisper(event: Json, sent_at: datetime, bots: Collection[str]) -> InboundMessage:
    return InboundMessage(
        id=event["whisper_id"],
        chat_id=WHISPER_PREFIX + event["from_user_id"],
        sender_id=event["from_user_id"],
        sender_name=event["from_user_name"],
        content=event["whisper"]["text"],
        timestamp=sent_at,
        is_bot=event["from_user_login"] in bots,
    )


def read_chat_message(event: Json, sent_at: datetime, bots: Collection[str], bot_id: str) -> InboundMessage:
    chat_id, reply = event["broadcaster_user_id"], event.get("reply") or {}
    mentions = [
        fragment["text"]
        for fragment in event["message"]["fragments"]
        if fragment["type"] == "mention" and fragment["mention"]["user_id"] == bot_id
    ]
    badges = [badge["set_id"] for badge in event.get("badges") or ()]
    thread = {THREAD_ROOT: reply.get("thread_message_id")} if reply else {}
    return InboundMessage(
        id=event["message_id"],
        chat_id=chat_id,
        chat_name=event["broadcaster_user_login"],
        sender_id=event["chatter_user_id"],
        sender_name=event["chatter_user_name"],
        content=event["message"]["text"],
        timestamp=sent_at,
        is_group=True,
        is_bot="bot-badge" in badges or event["chatter_user_login"] in bots,
        mentions_bot=bool(mentions) or reply.get("parent_user_id") == bot_id,
        mention_text=next(iter(mentions), None),
        quoted=_read_parent(reply),
        # With the chat's id, since everybody is the broadcaster somewhere.
        metadata={"sender_groups": [f"{chat_id}:{badge}" for badge in badges], **thread},
    )


def _read_parent(reply: Json) -> Quote | None:
    match reply:
        case {
            "parent_message_body": str(text),
            "parent_user_id": str(sender_id),
            "parent_user_name": str(name),
            "parent_message_id": str(message_id),
        }:
            return Quote(text, sender_id, name, message_id)
    return None
