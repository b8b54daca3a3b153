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
    command: tuple[str, ...] = attrs.field(validator=min_len(1))
    cwd: Path
    # Apart, because a secret is redacted from replies, which would garble every path under HOME.
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    secret_env: Mapping[str, Secret] = attrs.field(factory=dict)
    max_sessions: int = attrs.field(default=100, validator=ge(1))
    unasked_calls: Literal["report", "end_turn"] = "report"
    mode: str | None = None
    auth_method: str | None = None
