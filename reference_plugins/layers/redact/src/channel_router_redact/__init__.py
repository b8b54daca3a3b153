"""Keeps configured secrets and well-known key formats out of replies and of the text files that are sent."""

__version__ = "0.2.0"

import re
from collections.abc import Callable

import anyio.to_thread
import attrs

from channel_router_redact._files import Unsearchable, redact_file
from channel_router_redact._formats import REDACTED, key_tail, keys_in_reply, without
from channel_router_redact._readings import find_configured, open_escape_tail, readings
from channel_sdk import Allow, Attachment, Direction, Host, LayerManifest, Stop, Verdict, hookimpl

_WARNING = "redacted a secret"
#: A text of more characters may take milliseconds, and is searched off the event loop.
MAX_INLINE_LENGTH = 4_000
#: Not from anyio's default pool, which another plugin's hooks can fill.
MAX_THREADS = 8
#: Times that the end of a growing reply is cut back before streaming is given up, to keep the time linear.
MAX_CUTS = 64

#: A secret that shows only after rendering takes with it the smallest of these that holds all of it.
_UNITS = (re.compile(r"[!-~]+"), re.compile(r"\S+"), re.compile(r".+"), re.compile(r".+", re.DOTALL))


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1)


@hookimpl
def create(host: Host) -> "Redactor":
    return Redactor(host)


@attrs.define
class Redactor:
    _host: Host
    _threads: anyio.CapacityLimiter = attrs.field(
        factory=lambda: anyio.CapacityLimiter(MAX_THREADS), init=False
    )

    @hookimpl
    async def filter_response(self, text: str) -> Verdict:
        return await self._judge(self._whole, text)

    @hookimpl
    async def filter_partial(self, text: str) -> Verdict:
        return await self._judge(self._partial, text)

    @hookimpl
    def filter_file(self, attachment: Attachment, direction: Direction) -> Verdict:
        try:
            data = redact_file(attachment, self._host) if direction == "out" else None
        except Unsearchable as error:
            return Stop(str(error))
        if data is None:
            return Allow()
        return Allow(attachment=attrs.evolve(attachment, data=data), warnings=[_WARNING])

    async def _judge(self, judge: Callable[[str], Verdict], text: str) -> Verdict:
        if len(text) <= MAX_INLINE_LENGTH:
            return judge(text)
        return await anyio.to_thread.run_sync(judge, text, abandon_on_cancel=True, limiter=self._threads)

    def _whole(self, text: str) -> Verdict:
        safe = self._redact(text)
        return Allow() if safe == text else Allow(content=safe, warnings=[_WARNING])

    def _partial(self, text: str) -> Verdict:
        # One cut is not enough: it may land inside another secret, or inside one that escapes have stretched.
        for _ in range(MAX_CUTS):
            tail = open_escape_tail(text) or max(
                find_configured(text, self._host)[1], *map(key_tail, readings(text))
            )
            if not tail:
                return Allow(content=self._redact(text))
            text = text[:-tail]
        return Stop("too much of the reply's end could be part of a secret")

    def _redact(self, text: str) -> str:
        if not self._shows_secret(text):
            return text
        text = self._host.redact(text)
        text = without(text, keys_in_reply(text))
        for unit in _UNITS:
            if not self._shows_secret(text):
                break
            text = unit.sub(lambda found: REDACTED if self._shows_secret(found[0]) else found[0], text)
        return text

    def _shows_secret(self, text: str) -> bool:
        return find_configured(text, self._host)[0] or any(map(keys_in_reply, readings(text)))
