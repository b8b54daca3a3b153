"""Trigger rules: who is allowed at all, and which messages start a turn."""

import re
import unicodedata
from collections.abc import Iterator

from channel_sdk import ChannelMessage, InboundMessage
from router_core.model.options import TriggerConfig

#: Where several bots share a group, clients write a command as `/help@some_bot`.
_COMMAND_FOR = re.compile(r"/\w+(@\w+)(?!\S)", re.ASCII)


def exclusion(config: TriggerConfig, message: ChannelMessage) -> str | None:
    """Say why the allow-lists keep this message out, or return None."""
    if message.is_from_operator:
        return None
    if config.allow_from and not config.allows(message.sender_id):
        return f"sender {message.sender_id} is not in allow_from"
    chats = config.allow_chats
    if message.is_group and chats and "*" not in chats and message.chat_id not in chats:
        return f"chat {message.chat_id} is not in allow_chats"
    return None


def evaluate(config: TriggerConfig, message: InboundMessage) -> tuple[bool, str]:
    """Return whether the message starts a turn, and why."""
    if config.ignore_bot and (message.is_from_me or message.is_bot):
        return False, "the bot's own message" if message.is_from_me else "from a bot"
    if not message.is_group:
        return True, "a direct message"
    if (command := _COMMAND_FOR.match(message.content)) and _is_for_another_bot(config, message, command[1]):
        return False, "a command for another bot"
    if config.mode == "mention":
        if is_mentioned(config, message):
            return True, "mentions the bot"
        return False, "does not mention the bot"
    if config.mode == "keyword":
        folded = message.content.casefold()
        if any(keyword.casefold() in folded for keyword in config.keywords):
            return True, "has a keyword"
        return False, "has no keyword"
    return config.mode == "all", f"mode is {config.mode}"


def without_mention(config: TriggerConfig, message: InboundMessage) -> str:
    """Return the content as it reads with the bot's name taken out."""
    content = message.content
    if "@" not in content and not message.mention_text:
        return content
    if message.mention_text and message.mention_text in content:
        start = content.index(message.mention_text)
        end = start + len(message.mention_text)
    elif span := next(_mentions(content, config.mention_name), None):
        start, end = span
    else:
        return content
    return f"{content[:start].rstrip(' ,')} {content[end:].lstrip(' ,:')}".strip()


def is_mentioned(config: TriggerConfig, message: InboundMessage) -> bool:
    content = message.content
    return message.mentions_bot or ("@" in content and any(_mentions(content, config.mention_name)))


def _is_for_another_bot(config: TriggerConfig, message: InboundMessage, name: str) -> bool:
    return not is_mentioned(config, message) and not any(_mentions(name, config.mention_name))


def _mentions(content: str, name: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each `@name` that is the whole name."""
    name = name.removeprefix("@").casefold()
    at = -1
    while (at := content.find("@", at + 1)) >= 0:
        before, end = content[at - 1 : at] if at else "", at + 1 + len(name)
        if before.isascii() and (before.isalnum() or before == "_"):
            continue
        if not content[at + 1 : end].casefold().startswith(name):
            continue
        while len(content[at + 1 : end].casefold()) > len(name):  # folding can lengthen: ß is ss
            end -= 1
        if end >= len(content) or not _continues(name, content[end]):
            yield at, end


def _continues(name: str, character: str) -> bool:
    if character.isdigit() or character == "_":
        return True
    if _script(character) == "COMBINING":
        return True
    is_letter = unicodedata.category(character)[0] in "LM"
    return is_letter and _script(character) in {_script(letter) for letter in name if letter.isalpha()}


def _script(character: str) -> str:
    # A letter's Unicode name starts with its script: LATIN, CYRILLIC, CJK, HANGUL.
    return unicodedata.name(character, "").partition(" ")[0]
