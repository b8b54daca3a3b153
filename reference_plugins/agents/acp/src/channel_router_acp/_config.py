"""The agent's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import attrs
from attrs.validators import ge, min_len

from channel_sdk import Secret

#: Seconds after its last turn for which a conversation can be taken up again: thirty days.
SESSION_SECONDS = 30 * 24 * 3600


@attrs.frozen
class Config:
    #: The program and its arguments, such as ["my-agent", "--acp"]. No shell reads them.
    command: tuple[str, ...] = attrs.field(validator=min_len(1))
    #: The folder that the agent works in. Keep the router's configuration and store out of it.
    cwd: Path
    # Apart, because a secret is redacted from replies, which would garble every path under HOME.
    #: Its environment. Nothing is inherited, and most agents need { PATH = "...", HOME = "..." }.
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False, metadata={"needed": True})
    #: More variables, which are redacted from logs and replies, as in { API_KEY = "${API_KEY}" }.
    secret_env: Mapping[str, Secret] = attrs.field(factory=dict)
    #: Conversations kept open. Past this, the one idle for longest is closed.
    max_sessions: int = attrs.field(default=100, validator=ge(1))
    #: After a call without permission, "report" tells the chat, and "end_turn" also cancels the prompt.
    unasked_calls: Literal["report", "end_turn"] = "report"
    #: The agent's id for the mode to put each conversation in.
    mode: str | None = None
    #: The agent's id for a way to log in with a key.
    auth_method: str | None = None
