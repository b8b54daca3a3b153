"""QQ's refusals, as the contract's errors. The code decides, since the HTTP status says little."""

from collections.abc import Mapping

import httpx2

from channel_sdk import ChannelRouterError, FatalError, Json, PermanentError, TemporaryError
from channel_sdk.http import retry_after, status_error


class TokenRefused(TemporaryError):
    """The access token has expired or been withdrawn."""


class AlreadyTaken(PermanentError):
    """QQ has the message: it is a repeat, or it waits for review."""


class RepliesSpent(PermanentError):
    """The message that is being answered takes no more replies."""


class LimitExceeded(RepliesSpent):
    """QQ has one code for too fast a pace, for spent replies and for a spent quota of active messages."""


class LinkRefused(PermanentError):
    """The text holds an address that the bot may not send."""


class TooLong(PermanentError):
    """The text is over QQ's unpublished limit."""


#: These last up to a minute, in which `/gateway` takes two calls.
_TOO_MANY_CALLS = {100017, 40023001}

_MEANINGS: tuple[tuple[set[int], type[ChannelRouterError], str], ...] = (
    ({11298, 40023002}, FatalError, "add this machine's public address to the bot's IP allow-list"),
    ({11265}, FatalError, "the bot is banned"),
    ({11243, 11244}, TokenRefused, "the access token was refused"),
    ({40054005, 304023, 304024}, AlreadyTaken, "it has the message already"),
    ({40034128, 40034005, 304103, 304027}, RepliesSpent, "the time or the number of replies is used up"),
    ({22009}, LimitExceeded, "the replies or the quota of active messages are used up"),
    ({304003, 40054010}, LinkRefused, "register the link's domain in the bot's settings"),
    ({40054007, 40054018}, TooLong, "the text is too long"),
    ({40093001}, TemporaryError, "the upload is not ready"),
    ({20028, 40034100}, TemporaryError, "too many messages"),
    (_TOO_MANY_CALLS, TemporaryError, "too many calls"),
    ({304018}, TemporaryError, "the bot's WebSocket is not connected"),
    (
        {11242, 11252, 11263, 304082, 304083, 40034004, 50055001, 50055002},
        TemporaryError,
        "an internal error",
    ),
    ({11253, 11264}, PermanentError, "the bot lacks the permission: ask QQ or the guild's admin for it"),
    ({40034006}, PermanentError, "the content is not allowed"),
    ({304046, 304048, 40034102, 40034105}, PermanentError, "the bot may not send active messages here"),
    ({304035, 304045, 304047, 304049, 304050}, PermanentError, "the quota of active messages is used up"),
    ({40054002}, PermanentError, "the bot is muted"),
    ({40054003}, PermanentError, "the bot is not in the group"),
    ({40054004}, PermanentError, "the user has not added the bot"),
    ({304031, 40054013}, PermanentError, "the user refuses the bot's messages"),
    ({40093002}, PermanentError, "today's uploads are used up"),
)


def refusal(response: httpx2.Response, answer: Mapping[str, Json]) -> ChannelRouterError | None:
    # An answer may carry an old and a new code for one error.
    codes = [code for name in ("code", "err_code") if isinstance(code := answer.get(name), int) and code]
    if response.is_success and not codes:
        return None
    said = " ".join(str(part) for part in (*codes, answer.get("message", "no reason given")))
    for known, error, meaning in _MEANINGS:
        if known.intersection(codes):
            text = f"QQ refused the request: {meaning} ({said})"
            wait = 60.0 if known is _TOO_MANY_CALLS else retry_after(response.headers)
            return TemporaryError(text, wait) if error is TemporaryError else error(text)
    text = f"QQ refused the request: {said}"
    if response.status_code == 401:
        # With a code of its own it is about one chat or call, and must not stop the channel.
        return PermanentError(text) if codes else TokenRefused(text)
    return status_error(response, text)
