"""The contract's errors, each named for what the router does about it."""


class ChannelRouterError(Exception):
    """The base of every error that Channel Router defines. Its text is written for the operator."""


class TemporaryError(ChannelRouterError):
    """Try again: after `retry_after` seconds if given, else with backoff."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class PermanentError(ChannelRouterError):
    """This send cannot succeed. It is kept as failed, and the channel goes on."""


class FatalError(ChannelRouterError):
    """Nothing will work until the operator changes something. The channel stops and is not restarted."""


class NoAnswer(ChannelRouterError):
    """Raised by an agent: this turn has no answer, and the same prompt would get none again.

    `reason` is recorded, so it must not quote the chat. The chat gets `notice`, or the router's own. The
    turn's context is not put back, since it may be the cause.
    """

    def __init__(self, reason: str, notice: str | None = None) -> None:
        super().__init__(reason)
        self.notice = notice


class AttachmentsUnsupported(ChannelRouterError):
    """The channel cannot carry files."""


class AttachmentRefused(ChannelRouterError):
    """This file is too large, or a security layer stopped it or its text."""


class UsageError(ChannelRouterError):
    """A verb or chat command was used wrongly. Its user sees the text as it stands."""


class HoldLost(ChannelRouterError):
    """Raised by a store: this node no longer holds the channel, and nothing was written."""
