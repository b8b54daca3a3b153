"""Errors, each named for the router's response."""

#: Seconds. A call is tried again after this long, whatever the platform asked for.
MAX_RETRY_AFTER = 24 * 3600


class ChannelRouterError(Exception):
    """The base of every error that Channel Router defines. Its text is written for the operator."""


class TemporaryError(ChannelRouterError):
    """Try again: after `retry_after` seconds if given, up to a day, and otherwise with backoff."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class PermanentError(ChannelRouterError):
    """This send cannot succeed. It is kept as failed, and the channel goes on."""


class FatalError(ChannelRouterError):
    """Nothing will work until the operator changes something. The channel stops and is not restarted."""


class NoAnswer(ChannelRouterError):
    """Raised by an agent: this turn has no answer, and the same prompt would get none again.

    `reason` is recorded, so it must not quote the chat. The chat gets `notice`, or else the router's, in
    place of any streamed text. After a side effect, the router adds that the agent may have acted. The turn's
    context is not put back, since it may be the cause.
    """

    def __init__(self, reason: str, notice: str | None = None) -> None:
        super().__init__(reason)
        self.notice = notice


class AttachmentsUnsupported(ChannelRouterError):
    """The channel cannot carry files."""


class AttachmentRefused(ChannelRouterError):
    """This file is too large, or a security layer stopped it or its text."""


class UsageError(ChannelRouterError):
    """A subcommand or chat command was used wrongly. Its user sees the text as it stands."""


class HoldLost(ChannelRouterError):
    """Raised by a store: this node has lost the channel's lease, and nothing was written."""


def asked_delay(error: Exception) -> float | None:
    """The seconds that the error asks to wait. The figure comes from a platform, and may be anything."""
    asked = error.retry_after if isinstance(error, TemporaryError) else None
    return min(asked, MAX_RETRY_AFTER) if isinstance(asked, int | float) and asked > 0 else None
