"""A sanitizer that masks email addresses and card numbers.

It covers a message's text and names, and the text of a file that the agent reads with `read_text`. Answers to
confirmations and admins' commands still work. docs/routing.md#masking says what is not covered, such as ids.
Patterns catch accidents, and not someone who spells a number out.

The label `pii` tells later layers, the agent and `channel-router why` what was found.
"""

import re

from channel_sdk import Allow, ChannelMessage, LayerManifest, Verdict, hookimpl

# No text makes these slow. Any 13 digits or more count as a card.
PATTERNS = {
    "email": re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"),
    "card": re.compile(r"(?<!\d)\d(?:[\s.\u2010-\u2015-]{0,3}\d){12,}"),
}


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1)


@hookimpl
def create() -> object:
    return Mask()


class Mask:
    @hookimpl
    async def sanitize(self, message: ChannelMessage) -> Verdict:
        found = set[str]()

        def mask(text: str) -> str:
            for kind, pattern in PATTERNS.items():
                text, count = pattern.subn(f"[{kind}]", text)
                found.update([kind] if count else [])
            return text

        return Allow(
            content=mask(message.content),
            sender_name=message.sender_name and mask(message.sender_name),
            chat_name=message.chat_name and mask(message.chat_name),
            filenames=[mask(file.filename) for file in message.attachments],
            labels={"pii": ",".join(sorted(found))} if found else {},
        )
