"""Emitting many messages in few commits."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from channel_sdk._host import Host
from channel_sdk._messages import Emit, InboundMessage, Json
from channel_sdk._skipping import skipping_unreadable

#: Messages in one commit. More would gain little, and keep the first of them waiting.
PAGE_SIZE = 100


class Backlog:
    """For `async with`: emits what is added, in order, 100 to a commit. Values are set with that `ttl`.

    The rest goes at `flush`, or at the end of the block. A message that `emit` refuses is skipped with a
    warning, and so are the values that were added with it.
    """

    def __init__(self, emit: Emit, host: Host, ttl: float | None = None) -> None:
        self._emit, self._host, self._ttl = emit, host, ttl
        self._page: list[tuple[tuple[InboundMessage, ...], Mapping[str, Json]]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        # Also after an error, so that a look-up that keeps failing holds up no earlier message.
        if error is None or isinstance(error, Exception):
            await self.flush()

    async def add(self, message: InboundMessage | None, values: Mapping[str, Json] | None = None) -> None:
        """`values` is the cursor as it stands after `message`. It is never stored before the message is."""
        # Values alone join a full page, so that a closing cursor needs no commit of its own.
        if message is not None and len(self._page) >= PAGE_SIZE:
            await self.flush()
        if message is not None or values:
            self._page.append((() if message is None else (message,), values or {}))

    async def flush(self) -> None:
        """Return once all that was added is stored."""
        if len(self._page) > 1:
            with suppress(ValueError):  # nothing is stored, and the loop below finds the bad one
                page = [message for messages, _ in self._page for message in messages]
                latest = {key: value for _, values in self._page for key, value in values.items()}
                await self._emit(*page, values=latest, ttl=self._ttl)
                self._page.clear()
        while self._page:
            messages, values = self._page[0]
            with skipping_unreadable(self._host, "message"):
                await self._emit(*messages, values=values, ttl=self._ttl)
            del self._page[0]
