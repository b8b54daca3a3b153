"""Reading a post."""

import re
from datetime import UTC, datetime

import attrs

from channel_sdk import InboundAttachment, InboundMessage, Json

#: Types of post that somebody wrote. The rest are notices from the system or from server plugins.
_WRITTEN = ("", "me", "slack_attachment")
_CODE = re.compile(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", re.DOTALL)


@attrs.frozen
class Bot:
    id: str
    username: str


def read_post(post: Json, channel: Json, sender_name: str | None, bot: Bot) -> InboundMessage | None:
    """Return None for a notice, or a post with neither words nor files."""
    if post["type"] not in _WRITTEN or not (post["message"] or post.get("file_ids")):
        return None
    props = post.get("props") or {}
    # A webhook posts under its owner's id, but anyone with its address can write through it.
    is_webhook = props.get("from_webhook") == "true"
    sender_id = f"webhook:{post['user_id']}" if is_webhook else post["user_id"]
    is_group = channel["type"] != "D"
    mention = _find_mention(post["message"], bot.username)
    return InboundMessage(
        id=post["id"],
        chat_id=post["channel_id"],
        chat_name=channel.get("display_name") if is_group else None,
        thread_id=post.get("root_id") or None,
        sender_id=sender_id,
        sender_name=sender_name and sender_name.removeprefix("@"),
        content=post["message"],
        timestamp=datetime.fromtimestamp(post["create_at"] / 1000, UTC),
        is_group=is_group,
        is_from_me=sender_id == bot.id,
        is_bot=is_webhook or props.get("from_bot") == "true",
        mentions_bot=mention is not None,
        mention_text=mention,
        attachments=tuple(
            InboundAttachment(
                file["name"],
                file.get("mime_type") or "application/octet-stream",
                file["size"],
                ref=file["id"],
            )
            for file in (post.get("metadata") or {}).get("files") or ()
        ),
        metadata={"workspace_id": channel["team_id"]} if channel.get("team_id") else {},
    )


def ends_history(post: Json, bot: Bot) -> bool:
    """Whether this is the notice that the bot came into the channel."""
    if post["type"] == "system_add_to_channel":
        return bool(post["props"].get("addedUserId") == bot.id)
    return post["type"] == "system_join_channel" and bool(post["user_id"] == bot.id)


def _find_mention(text: str, username: str) -> str | None:
    # The server's own list of mentions will not do: it counts @channel, and a catch-up does not have it.
    # Names may hold `.`, `_` and `-`, so these end one only where no letter or digit follows.
    whole_name = rf"(?<![a-z0-9])@{re.escape(username)}(?![._-]*[a-z0-9])"
    found = re.search(whole_name, _CODE.sub(" ", text), re.IGNORECASE | re.ASCII)
    return found[0] if found else None
