"""Skipping malformed events."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from channel_sdk._host import Host

#: What reading JSON of the wrong shape raises. `OSError` is left out, or a disconnect would lose a message.
_UNREADABLE = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


@contextmanager
def skipping_unreadable(host: Host, what: str = "event") -> Iterator[None]:
    """Leave the block with a warning if the data that it reads has the wrong shape.

    The warning names the error's type and the line that raised it, and quotes none of the data.

    Other errors pass, such as the SDK's own and `OSError`. Call `emit` inside it: that refuses a field of the
    wrong type, and would again at each redelivery.
    """
    try:
        yield
    except _UNREADABLE as error:
        # The error's own text may quote the message.
        host.logger.warning("skipped an unreadable %s (%s) at %s", what, type(error).__name__, _origin(error))


def _origin(error: Exception) -> str:
    """The innermost line of the package with the `with` block, since a bug there looks like a bad event."""
    # The first frame is that of `skipping_unreadable`, and the second has the block.
    frames = list(traceback.walk_tb(error.__traceback__))[1:]
    lines = [(frame.f_globals.get("__name__", ""), line) for frame, line in frames]
    own = [each for each in lines if each[0].partition(".")[0] == lines[0][0].partition(".")[0]]
    return "{}:{}".format(*own[-1]) if own else "an unknown line"
