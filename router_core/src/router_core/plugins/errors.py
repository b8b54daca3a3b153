"""What plugins raise, and how the router tells of it."""

import os
import re

from channel_sdk import ChannelRouterError
from channel_sdk.hosting import RedactingLogger, Redactor

#: Characters of any one text in the decision log, which is bounded by its number of entries.
MAX_CHARACTERS = 500


class HookFailed(ChannelRouterError):
    """A hook timed out, exited or cancelled itself."""


class Log(RedactingLogger):
    def __init__(self) -> None:
        self.redactor = Redactor()
        # HTTP libraries take a password with a bare /, ? or # for a port, and quote it in their error.
        for proxy in (os.environ[name] for name in os.environ if name.lower().endswith("_proxy")):
            if password := re.match(r"(?:\w+://)?+[^:/]*:([^/?#]*)[/?#].*@", proxy):
                self.redactor.add(password[1])
        super().__init__("router_core", self.redactor)

    def clean(self, text: str) -> str:
        """Make a text fit for the decision log."""
        return self.redactor.redact(text)[:MAX_CHARACTERS]


def contain(error: BaseException) -> BaseException:
    """Turn whatever a hook raised into an ordinary `Exception`. Only Ctrl-C passes."""
    if isinstance(error, BaseExceptionGroup):
        # A plugin's own task group must not disguise a FatalError or a TemporaryError.
        causes = [contain(cause) for cause in error.exceptions]
        return next((cause for cause in causes if isinstance(cause, ChannelRouterError)), causes[0])
    if isinstance(error, Exception | KeyboardInterrupt):
        return error
    failure = HookFailed(f"raised {type(error).__name__}")
    failure.__cause__ = error
    return failure


def describe(error: Exception, *, quoting: bool = True) -> str:
    """One line for the operator. A foreign error may quote a message, so some records leave its text out."""
    if isinstance(error, ChannelRouterError):
        return str(error) or type(error).__name__
    return f"{type(error).__name__}: {error}" if quoting and str(error) else f"raised {type(error).__name__}"
