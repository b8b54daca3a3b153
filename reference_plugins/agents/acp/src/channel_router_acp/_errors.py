"""Keeping what the agent's process wrote out of an error's text, which the router records."""

from channel_sdk import ChannelRouterError

#: Characters of the agent's own words that are shown to the operator.
MAX_QUOTED_CHARACTERS = 300


class AgentFailed(ChannelRouterError):
    """The text is ours alone. `words` are the agent's, already redacted, and may quote a message."""

    def __init__(self, problem: str, words: str) -> None:
        super().__init__(problem)
        self._words = words[:MAX_QUOTED_CHARACTERS]

    @property
    def in_full(self) -> str:
        return f"{self}, after {self._words!r}" if self._words else str(self)
