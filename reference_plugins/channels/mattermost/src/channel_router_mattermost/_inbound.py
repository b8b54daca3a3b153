"""Reading a post."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import attrs

from channel_sdk import InboundAttachment, InboundMessage, Json, Quote
from channel_sdk.cards import attachment_lines, objects_in, quoted_lines, texts_in

#: Types of post that somebody wrote. The rest are notices from the system or from server plugins.
_WRITTEN = ("", "me", "slack_attachment")
#: Where the blocks of Mattermost, Block Kit and Adaptive Cards keep other blocks, in the order of reading.
_BLOCK_PARTS = ("header", "text", "fields", "content", "body", "columns", "items")
_CODE = re.compile(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", re.DOTALL)


@attrs.frozen
class Bot:
    id: str
    username: str


def read_post(post: Json, channel: Json, names: Mapping[str, str], bot: Bot) -> InboundMessage | None:
    """Return None for a notice, or a post with neither words nor files."""
    written, quoted = _read_words(post, names)
    if not (written or quoted):
        return None
    is_group = channel["type"] != "D"
    mention = _find_mention(post["message"], bot.username)
    return InboundMessage(
        id=post["id"],
        chat_id=post["channel_id"],
        chat_name=channel.get("display_name") if is_group else None,
        thread_id=post.get("root_id") or None,
        sender_id=_sender_id(post),
        sender_name=_sender_name(post, names),
        content=written.content if written else "",
        timestamp=datetime.fromtimestamp(post["create_at"] / 1000, UTC),
        is_group=is_group,
        is_from_me=_sender_id(post) == bot.id,
        is_bot=_is_integration(post),
        mentions_bot=mention is not None,
        mention_text=mention,
        attachments=written.attachments if written else (),
        quoted=quoted,
        metadata={"workspace_id": channel["team_id"]} if channel.get("team_id") else {},
    )


def read_quote(post: Json, names: Mapping[str, str]) -> Quote | None:
    """Return what was written, and by whom, or else a person's cards. None as for `read_post`."""
    written, quoted = _read_words(post, names)
    return written or (quoted and attrs.evolve(quoted, id=post["id"]))


def _read_words(post: Json, names: Mapping[str, str]) -> tuple[Quote | None, Quote | None]:
    """Return what is its sender's own, and the cards that are not."""
    if post["type"] not in _WRITTEN:
        return None, None
    text, cards, quoted = post["message"], "\n".join(_card_lines(_props(post))), None
    if cards and _is_integration(post):
        text = "\n".join(filter(None, [text, *quoted_lines(cards)]))
    elif cards:  # plugins put other people's words there
        quoted = Quote(cards, is_forward=True)
    if not (text or post.get("file_ids")):
        return None, quoted
    files = tuple(
        InboundAttachment(
            file["name"], file.get("mime_type") or "application/octet-stream", file["size"], ref=file["id"]
        )
        for file in (post.get("metadata") or {}).get("files") or ()
    )
    return Quote(text, _sender_id(post), _sender_name(post, names), post["id"], files), quoted


def as_edit(message: InboundMessage, post: Json) -> InboundMessage:
    time = datetime.fromtimestamp(post["edit_at"] / 1000, UTC)
    return attrs.evolve(message, id=f"{message.id}:{post['edit_at']}", replaces=message.id, timestamp=time)


def is_webhook(post: Json) -> bool:
    return bool(_props(post).get("from_webhook") == "true")


def ends_history(post: Json, bot: Bot) -> bool:
    """Whether this is the notice that the bot came into the channel, or with it into the team."""
    if post["type"] in ("system_add_to_channel", "system_add_to_team"):
        return bool(post["props"].get("addedUserId") == bot.id)
    return post["type"] in ("system_join_channel", "system_join_team") and bool(post["user_id"] == bot.id)


def _find_mention(text: str, username: str) -> str | None:
    # The server's own list of mentions will not do: it counts @channel, and a catch-up does not have it.
    # Names may hold `.`, `_` and `-`, so these end one only where no letter or digit follows.
    whole_name = rf"(?<![a-z0-9])@{re.escape(username)}(?![._-]*[a-z0-9])"
    found = re.search(whole_name, _CODE.sub(" ", text), re.IGNORECASE | re.ASCII)
    return found[0] if found else None


def _is_integration(post: Json) -> bool:
    return is_webhook(post) or _props(post).get("from_bot") == "true"


def _props(post: Json) -> Json:
    return post.get("props") or {}


def _sender_id(post: Json) -> Json:
    # A webhook posts under its owner's id, but anyone with its address can write through it.
    return f"webhook:{post['user_id']}" if is_webhook(post) else post["user_id"]


def _sender_name(post: Json, names: Mapping[str, str]) -> str | None:
    name = _props(post).get("override_username") if is_webhook(post) else names.get(post["user_id"])
    return name if isinstance(name, str) else None


def _card_lines(props: Json) -> Iterator[str]:
    """Integrations often put all their words into blocks or "message attachments", of any shape."""
    yield from _block_lines([props.get(key) for key in ("mm_blocks", "blocks", "cards")])
    for card in objects_in(props.get("attachments")):
        yield from attachment_lines(card) or texts_in(card, "fallback")


def _block_lines(node: Json) -> list[str]:
    match node:
        case {"type": "text" | "markdown" | "mrkdwn" | "plain_text" | "TextBlock"}:
            return texts_in(node, "text")
        case dict():
            return _block_lines([node.get(part) for part in _BLOCK_PARTS])
    return [line for each in node for line in _block_lines(each)] if isinstance(node, list) else []
