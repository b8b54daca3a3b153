"""How a channel is doing and how a tool is treated, for the operator."""

from datetime import datetime

import attrs


@attrs.frozen
class ChannelStatus:
    id: str
    type: str
    #: `starting`, `up`, `restarting`, `failed` or `stopped`.
    state: str
    since: datetime
    last_error: str | None
    restarts: int
    node: str
    #: False where another node runs the channel. Then the queues below are that node's, and zero here.
    is_held: bool = False
    store_error: str | None = None
    waiting_messages: int = 0
    waiting_turns: int = 0
    waiting_sends: int = 0
    failed_sends: int = 0
    #: The age of the oldest work that waits.
    oldest_seconds: float = 0.0
    #: What its agents have reported in this UTC day.
    input_tokens: int = 0
    output_tokens: int = 0


@attrs.frozen
class ToolStatus:
    """One tool of an agent, and how it is treated in the channels and chats with the same `tool_policy`."""

    agent: str
    name: str
    kind: str
    #: Channels' ids, and the tables' names of chats with rules of their own.
    places: tuple[str, ...]
    policy: str
