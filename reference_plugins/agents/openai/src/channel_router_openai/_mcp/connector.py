"""What the two transports share."""

from typing import Protocol

from mcp.client import Transport

#: Bytes of one message from a server, which is held in memory whole.
MAX_MESSAGE_BYTES = 16_000_000


class Connector(Protocol):
    """Opens one connection to a server, over stdio or HTTP."""

    #: What went wrong, in words for the log, if the transport knows.
    fault: str

    def open(self) -> Transport: ...
