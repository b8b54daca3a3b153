"""The errors that end a turn. The router records their text, so it has none of the agent's words."""

from collections.abc import Iterable

from channel_sdk import ChannelRouterError, NoAnswer

#: Characters of the agent's own words that are shown to the operator.
MAX_QUOTED_CHARACTERS = 300


def listed(ids: Iterable[str]) -> str:
    """For ids that the agent gives before it has seen a message, and that therefore quote none."""
    return ", ".join(map(repr, ids))[:MAX_QUOTED_CHARACTERS] or "none"


class AgentFailed(ChannelRouterError):
    """The text is ours alone. `words` are the agent's, already redacted, and may quote a message."""

    def __init__(self, problem: str, words: str) -> None:
        super().__init__(problem)
        self._words = words[:MAX_QUOTED_CHARACTERS]

    @property
    def in_full(self) -> str:
        return f"{self}, after {self._words!r}" if self._words else str(self)


class LoginNeeded(AgentFailed):
    """The agent wants to be logged in first."""


class PromptFailed(AgentFailed, NoAnswer):
    """The agent has had the turn's context. Put back, that would come twice, and may fail the next turn."""
