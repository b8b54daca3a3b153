"""The default layer of the stage `sanitizer`: takes out what a person cannot see but a model would read."""

__version__ = "0.2.0"

import anyio.to_thread
import attrs
from attrs.validators import gt

from channel_router_sanitizer._cleaning import clean
from channel_sdk import Allow, ChannelMessage, LayerManifest, Stop, Verdict, hookimpl

#: Characters kept of a name. Platforms allow up to 255, and a name is repeated on every line of a prompt.
MAX_NAME_LENGTH = 256
#: Characters cleaned on the event loop, in a few milliseconds at worst. Longer text goes to a thread.
MAX_INLINE_LENGTH = 8_000
#: Not from anyio's default pool, which another plugin's hooks can fill.
MAX_THREADS = 8
TOO_LONG = "That message is too long for me to read. Please send a shorter one."
NOTHING_LEFT = "That message has no text that I can read."
_UNCHANGED = Allow()


@attrs.frozen
class Config:
    #: In characters. The default takes a long email or a text file of about 50,000 tokens.
    max_length: int = attrs.field(default=200_000, validator=gt(0))


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config) -> "Sanitizer":
    return Sanitizer(config)


@attrs.frozen
class Sanitizer:
    config: Config
    _threads: anyio.CapacityLimiter = attrs.field(
        factory=lambda: anyio.CapacityLimiter(MAX_THREADS), init=False
    )

    @hookimpl
    async def sanitize(self, message: ChannelMessage) -> Verdict:
        length = len(message.content)
        if length > self.config.max_length:
            reason = f"{length:,} characters is over the limit of {self.config.max_length:,} (max_length)"
            return Stop(reason, reply=TOO_LONG)
        if length > MAX_INLINE_LENGTH:
            content, removed = await anyio.to_thread.run_sync(clean, message.content, limiter=self._threads)
        else:
            content, removed = clean(message.content)
        if not content.strip() and not message.attachments and not message.quoted:
            if not removed:
                return Stop("no text")
            return Stop(f"nothing is left after removing {', '.join(removed)}", reply=NOTHING_LEFT)

        warnings = [f"removed {kind}" for kind in removed]
        sender_name = _clean_name(message.sender_name, "the sender's name", warnings)
        chat_name = _clean_name(message.chat_name, "the chat's name", warnings)
        if not warnings:
            return _UNCHANGED
        return Allow(
            content if removed else None, tuple(warnings), sender_name=sender_name, chat_name=chat_name
        )


def _clean_name(name: str | None, where: str, warnings: list[str]) -> str | None:
    """Return the name to use instead, or None if it is fine, and add to `warnings`."""
    if not name:
        return None
    cleaned, removed = clean(name[:MAX_NAME_LENGTH])
    if len(name) > MAX_NAME_LENGTH:
        removed.append(f"all past {MAX_NAME_LENGTH} characters")
    if (one_line := " ".join(cleaned.splitlines())) != cleaned:
        removed.append("line breaks")
    if not removed:
        return None
    warnings.extend(f"removed {kind} from {where}" for kind in removed)
    return one_line.strip()
