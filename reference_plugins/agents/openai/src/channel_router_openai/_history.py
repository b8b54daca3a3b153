"""The recent exchanges of each session."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from channel_router_openai._config import Config
from channel_sdk import Host, Turn


class Exchange(NamedTuple):
    turn_id: str
    prompt: str
    reply: str


@attrs.define
class History:
    _config: Config
    _host: Host

    async def before(self, turn: Turn) -> list[Exchange]:
        """Return the session's exchanges, without what an earlier run of this turn left."""
        exchanges = (Exchange(*row) for row in await self._host.storage.get(_key(turn)) or ())
        return self._newest([exchange for exchange in exchanges if exchange.turn_id != turn.id])

    async def save(self, turn: Turn, earlier: Sequence[Exchange], prompt: str, reply: str) -> None:
        if not self._config.history_turns:
            return
        # An exchange that is too long by itself keeps the end of its prompt and the start of its reply.
        room = self._config.history_characters
        reply = reply[: max(room // 2, room - len(prompt))]
        prompt = prompt[len(reply) - room :]
        kept = self._newest([*earlier, Exchange(turn.id, prompt, reply)])
        await self._host.storage.set(_key(turn), kept, ttl=self._config.history_days * 86_400)

    def _newest(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        kept: list[Exchange] = []
        room = self._config.history_characters
        for exchange in reversed(exchanges):
            room -= len(exchange.prompt) + len(exchange.reply)
            if room < 0 or len(kept) == self._config.history_turns:
                break
            kept.append(exchange)
        return kept[::-1]


def _key(turn: Turn) -> str:
    return f"history:{turn.session_id}"
