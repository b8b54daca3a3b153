"""Skipping malformed events."""

from collections.abc import Iterator
from contextlib import contextmanager

from channel_sdk._host import Host

#: What reading JSON of the wrong shape raises. `OSError` is left out, or a disconnect would lose a message.
_UNREADABLE = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


@contextmanager
def skipping_unreadable(host: Host, what: str = "event") -> Iterator[None]:
    """Leave the block with a warning if the data that it reads has the wrong shape.

    Other errors pass, such as the SDK's own and `OSError`. Call `emit` inside it: that refuses a field of the
    wrong type, and would again at each redelivery.
    """
    try:
        yield
    except _UNREADABLE as error:
        # The error's own text may quote the message.
        host.logger.warning("skipped an unreadable %s (%s)", what, type(error).__name__)
