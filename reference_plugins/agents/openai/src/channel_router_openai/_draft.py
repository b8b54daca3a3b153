"""The reply as the chat sees it grow, over all tries and rounds of a turn."""

from collections.abc import Sequence

from channel_router_openai._completion import Show
from channel_sdk.tags import visible_reply

BROKE_OFF_NOTE = "\n\n(The answer broke off.)"

_GAP = "\n\n"


class Draft:
    """A stream cannot be taken back, so after a try that broke off the final text replaces it."""

    def __init__(self, stream: Show, tags: Sequence[str], *, may_stream: bool) -> None:
        self._stream, self._tags = stream, tags
        self.has_text = False
        self._round_has_text = self._is_broken = False
        #: Whether a response is shown only once it has ended.
        self._is_held = not may_stream
        #: The texts that came before tool calls: as they were streamed, and what is visible of each.
        self._streamed: list[str] = []
        self._visible: list[str] = []

    async def show(self, text: str) -> None:
        if not self._is_held:
            await self._show(text)

    async def break_off(self) -> None:
        if self._round_has_text and not self._is_broken:
            self._is_broken = True
            await self._stream(BROKE_OFF_NOTE)

    async def end_round(self, text: str) -> None:
        """Keep what the model said before its calls, as a paragraph of the reply."""
        visible = visible_reply(text, self._tags)
        if streamed := visible if self._is_held else text:
            self._streamed.append(streamed)
            self._visible.append(visible)
            if self._is_held:
                await self._show(visible)
        # The router reads the stream as one text, in which only the first reasoning may lack its opener.
        self._is_held |= not self._reads_as([text, text], [visible, visible])
        self._round_has_text = False

    def final(self, text: str) -> str:
        """Return the reply. It starts with what was streamed, so that the router sends no part twice."""
        if not self._streamed:
            return text
        visible = [*self._visible, visible_reply(text, self._tags)]
        texts = [*self._streamed, visible[-1] if self._is_held else text]
        return _GAP.join(filter(None, texts if self._reads_as(texts, visible) else visible))

    def _reads_as(self, texts: Sequence[str], visible: Sequence[str]) -> bool:
        return visible_reply(_GAP.join(texts), self._tags).split() == _GAP.join(visible).split()

    async def _show(self, text: str) -> None:
        if not self._is_broken:
            gap = _GAP if self.has_text and not self._round_has_text else ""
            self.has_text = self._round_has_text = True
            await self._stream(gap + text)
