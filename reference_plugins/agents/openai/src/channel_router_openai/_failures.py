"""What an endpoint's error means. Its text is read here and goes no further, since it may quote the chat."""

import json
import re
from enum import Enum

from channel_router_openai._config import Config
from channel_sdk import ChannelRouterError, FatalError, Json, PermanentError, TemporaryError

#: Characters of an error's body that are searched.
MAX_BODY_CHARACTERS = 5_000

#: Servers share no error codes for these complaints, and some report them as their own failure.
_ABOUT_IMAGES = re.compile(r"\b(image|multi-?modal|vision)", re.IGNORECASE)
_ABOUT_FILTER = re.compile(r"content.(filter|policy|management)", re.IGNORECASE)
_ABOUT_LENGTH = re.compile(
    r"context.(length|size|window|limit|overflow)|(prompt|input|request|message)s?.(is.)?too.(long|large)"
    r"|too many (input )?tokens|token (limit|count)|maximum.{0,20}(length|tokens)|reduce the length",
    re.IGNORECASE,
)
_MEANINGS = {
    403: "access is denied",
    404: "no such model or path; check model and base_url",
    429: "too many requests",
    503: "it is unavailable, or loading the model",
}


class Cause(Enum):
    LENGTH = "the prompt is too long for the model"
    IMAGES = "the model takes no images"
    FILTER = "its content filter stopped the prompt"
    UNKNOWN = "it refused the request"


class PromptRefused(PermanentError):
    """The endpoint did not take this prompt, and may take a smaller one."""

    def __init__(self, message: str, cause: Cause) -> None:
        super().__init__(message)
        self.cause = cause


class ServerFault(TemporaryError):
    """The endpoint failed without saying why. It may be down, or choke on this one prompt."""


def status_error(config: Config, status: int, body: Json, retry_after: float | None) -> ChannelRouterError:
    if status == 401:
        fault = "refused the api_key" if config.api_key else "needs an api_key"
        return FatalError(f"{config.base_url} {fault} (HTTP 401)")
    start, said = f"{config.base_url} answered HTTP {status}", _text_of(body)
    if status == 429 and "insufficient_quota" in said:
        return PermanentError(f"{start}: the account has no credit left")
    # A limit of tokens per minute that one request exceeds by itself never lifts.
    if status == 413 or (status == 429 and "request too large" in said.lower()):
        return PromptRefused(f"{start}: {Cause.LENGTH.value}", Cause.LENGTH)
    if status == 500:
        return server_fault(start, body, retry_after)
    if status in (400, 422):
        return _bad_request(config, start, body)
    text = f"{start}: {_MEANINGS[status]}" if status in _MEANINGS else start
    return TemporaryError(text, retry_after) if status in (408, 429) or status > 500 else PermanentError(text)


def server_fault(start: str, body: Json, retry_after: float | None = None) -> ChannelRouterError:
    """Return the error for an HTTP 500, or for an error in mid-stream."""
    if (cause := _cause(body)) is Cause.UNKNOWN:
        return ServerFault(start, retry_after)
    return PromptRefused(f"{start}: {cause.value}", cause)


def _bad_request(config: Config, start: str, body: Json) -> PermanentError:
    cause, said = _cause(body), _text_of(body)
    blamed = body.get("param") if isinstance(body, dict) else None
    if cause is Cause.UNKNOWN and blamed in ("model", *config.parameters):
        return PermanentError(f"{start}: it does not take this value of {blamed}")
    named = [key for key in config.parameters if key in said]
    hint = f"; it names {' and '.join(named)} from parameters" if named else ""
    return PromptRefused(f"{start}: {cause.value}{hint}", cause)


def _cause(body: Json) -> Cause:
    said = _text_of(body)
    signs = ((Cause.FILTER, _ABOUT_FILTER), (Cause.LENGTH, _ABOUT_LENGTH), (Cause.IMAGES, _ABOUT_IMAGES))
    return next((cause for cause, sign in signs if sign.search(said)), Cause.UNKNOWN)


def _text_of(body: Json) -> str:
    return json.dumps(body, default=str)[:MAX_BODY_CHARACTERS]
