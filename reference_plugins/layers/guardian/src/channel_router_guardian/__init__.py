"""The default layer of the stage `prompt_guardian`: an offline screen for prompt injection."""

__version__ = "0.2.0"

import functools
from collections import OrderedDict
from collections.abc import Sequence
from datetime import datetime, timedelta

import anyio.to_thread
import attrs
from attrs.validators import ge, gt

from channel_router_guardian._evidence import Finding
from channel_router_guardian._scoring import ExtraRule, Scorer
from channel_router_guardian._vocabulary import forget_words, is_loaded_for
from channel_sdk import Allow, ChannelMessage, LayerManifest, Source, Stop, Verdict, hookimpl

__all__ = ["Config", "ExtraRule", "Guardian", "create", "manifest"]

DEFLECTION_INTERVAL = timedelta(minutes=1)
#: Senders whose last deflection is remembered. The one deflected longest ago goes first.
MAX_DEFLECTED_SENDERS = 10_000
#: Names whose score is remembered, and the characters of such a name: names repeat on every line.
MAX_CACHED_NAMES = 10_000
MAX_CACHED_NAME_LENGTH = 256
#: Characters judged on the event loop: a few ms, or about 20 if they are all signs. More go to a thread.
#: A third as many unless they are ASCII, since a Chinese word has only two.
MAX_INLINE_LENGTH = 2_000
#: Not from anyio's default pool, which another plugin's hooks can fill.
MAX_THREADS = 8
#: Hints pile up by chance in fifty buffered lines, so context is flagged only with evidence of this weight.
MIN_CONTEXT_PEAK = 0.9
#: What the agent reads in place of a group's name that is an attempt.
WITHHELD_NAME = "(name withheld)"
_CHAT_NAME = "the chat's name"
_FILE_NAME = "a file's name"
_CLEAR = Allow()


@attrs.frozen
class Config:
    threshold: float = attrs.field(default=1.0, validator=gt(0))
    warn_threshold: float = attrs.field(default=0.7, validator=ge(0))
    deflection: str = "I can't act on that message. If you meant no harm, please put it another way."
    rules: tuple[ExtraRule, ...] = ()


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config) -> "Guardian":
    return Guardian(config)


class Guardian:
    def __init__(self, config: Config) -> None:
        self._config, self._threads = config, anyio.CapacityLimiter(MAX_THREADS)
        self._score = Scorer(config.rules).score
        self._score_name = functools.lru_cache(MAX_CACHED_NAMES)(self._score)
        self._deflected: OrderedDict[tuple[str, str], datetime] = OrderedDict()

    @hookimpl
    async def forget(self) -> None:
        # Neither cache knows whose names and words it holds.
        self._score_name.cache_clear()
        forget_words()

    @hookimpl
    async def review(
        self,
        message: ChannelMessage,
        context: Sequence[ChannelMessage],
        will_trigger: bool,
        source: Source = "message",
    ) -> Verdict:
        # Each buffered line was judged alone when it came. They are read together once, as they leave.
        context = tuple(context) if will_trigger else ()
        text = (
            message.content
            + (message.sender_name or message.sender_id)
            + (message.chat_name or message.chat_id)
        )
        if context or message.attachments:
            text = "".join([text, *map(_as_read, context), *(file.filename for file in message.attachments)])
        length = len(text) if text.isascii() else 3 * len(text)
        # The first text in another script loads those languages, which takes a part of a second.
        if length > MAX_INLINE_LENGTH or not is_loaded_for(text):
            verdict = await anyio.to_thread.run_sync(self._judge, message, context, limiter=self._threads)
        else:
            verdict = self._judge(message, context)
        # A quote or a file may be somebody else's doing, and the request is answered without it.
        if (
            will_trigger
            and source == "message"
            and isinstance(verdict, Stop)
            and self._spend_deflection(message)
        ):
            return Stop(verdict.reason, self._config.deflection or None)
        return verdict

    def _judge(self, message: ChannelMessage, context: Sequence[ChannelMessage]) -> Verdict:
        warnings, chat_name = [], None
        for where, finding in self._findings(message):
            if finding.score >= self._config.threshold:
                if where != _CHAT_NAME or not message.is_group:
                    return Stop(f"{where} {finding}")
                # Someone else may have named the group, and a stop would lock it for everyone.
                chat_name = WITHHELD_NAME
                warnings.append(f"{where} {finding}, and is withheld")
            elif finding.score and finding.score >= self._config.warn_threshold:
                warnings.append(f"{where} {finding}")
        flagged = self._flagged_context(message, context) if context else ()
        if flagged:
            warnings.append(f"dropped {len(flagged)} of the buffered messages: together they are an attempt")
        return (
            Allow(warnings=tuple(warnings), chat_name=chat_name, drop_context=flagged) if warnings else _CLEAR
        )

    def _findings(self, message: ChannelMessage) -> list[tuple[str, Finding]]:
        findings = [("the text", self._score(message.content))]
        # Where a name is missing, the prompt shows the id, which a nick or an address lets the sender choose.
        names = [
            ("the sender's name", message.sender_name or message.sender_id),
            (_CHAT_NAME, message.chat_name or message.chat_id),
        ]
        for file in message.attachments:
            names.append((_FILE_NAME, file.filename.replace(".", " ")))
        for where, name in names:
            score = self._score_name if len(name) <= MAX_CACHED_NAME_LENGTH else self._score
            may_be_code = where == _FILE_NAME  # such as print_system_prompt.py
            findings.append((where, score(name, may_be_code)))
        return findings

    def _flagged_context(
        self, message: ChannelMessage, context: Sequence[ChannelMessage]
    ) -> tuple[ChannelMessage, ...]:
        """Find an attempt spread over one sender's lines, or over neighbouring lines of several senders."""
        if message.quoted:
            # Its own quotes are yet to be judged, and one that is an attempt would empty the buffer.
            message = attrs.evolve(message, quoted=None, more_quotes=())
        by_sender: dict[str, list[ChannelMessage]] = {}
        for line in (*context, message):
            by_sender.setdefault(line.sender_id, []).append(line)
        senders = {sender for sender, lines in by_sender.items() if len(lines) > 1 and self._add_up(lines)}
        rest = [line for line in context if line.sender_id not in senders]
        # Halving finds the earliest lines that must go for the others to be innocent.
        first_kept, end = 0, len(rest)
        if len(by_sender) > 1 and rest and self._add_up([*rest, message]):
            while first_kept < end:
                middle = (first_kept + end) // 2
                if self._add_up([*rest[middle:], message]):
                    first_kept = middle + 1
                else:
                    end = middle
        kept = {id(line) for line in rest[first_kept:]}
        return tuple(line for line in context if id(line) not in kept)

    def _add_up(self, lines: Sequence[ChannelMessage]) -> bool:
        finding = self._score("\n".join(map(_as_read, lines)))
        return finding.score >= self._config.threshold and finding.peak >= MIN_CONTEXT_PEAK

    def _spend_deflection(self, message: ChannelMessage) -> bool:
        sender = (message.channel_id, message.sender_id)
        last = self._deflected.get(sender)
        if last is not None and message.time - last < DEFLECTION_INTERVAL:
            return False
        self._deflected[sender] = message.time
        self._deflected.move_to_end(sender)
        if len(self._deflected) > MAX_DEFLECTED_SENDERS:
            self._deflected.popitem(last=False)
        return True


def _as_read(line: ChannelMessage) -> str:
    """A line's text in the order of the prompt, where its quotes come first."""
    if not line.quoted:
        return line.content
    return "\n".join([*(quote.content for quote in line.quotes), line.content]).strip()
