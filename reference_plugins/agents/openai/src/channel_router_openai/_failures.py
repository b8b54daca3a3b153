"""What an endpoint's error means. Its text is read here and goes no further, since it may quote the chat."""

import json
import re
from enum import Enum

from channel_router_openai._config import Config
from channel_sdk import ChannelRouterError, FatalError, Json, NoAnswer, PermanentError, TemporaryError
from channel_sdk.completions import Failure

#: Characters of an error's body that are searched.
MAX_BODY_CHARACTERS = 5_000

#: Servers share no error codes for these complaints, and some report them as their own failure.
_IMAGES, _UNSUPPORTED = r"\b(image|multi-?modal|vision)", r"(not |n't |un|only )support"
_ABOUT_IMAGES = re.compile(
    f"{_IMAGES}.{{0,40}}{_UNSUPPORTED}|{_UNSUPPORTED}.{{0,40}}{_IMAGES}", re.IGNORECASE
)
_ABOUT_FILTER = re.compile(r"content.(filter|policy|management)", re.IGNORECASE)
_ABOUT_LENGTH = re.compile(
    r"context.(length|size|window|limit|overflow)|(prompt|input|request|message)s?.(is.)?too.(long|large)"
    r"|too many (input )?tokens|token (limit|count)|maximum.{0,20}(length|tokens)|reduce the length",
    re.IGNORECASE,
)
_ABOUT_TOOLS = re.compile(
    rf"{_UNSUPPORTED}.{{0,20}}(tool|function)|(tool|function).{{0,30}}{_UNSUPPORTED}"
    r"|tool.{0,20}requires --",
    re.IGNORECASE,
)
_MEANINGS = {
    402: "the account has no credit left",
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


class OptionRefused(PermanentError):
    """The request had the agent's own `stream_options`, and the error names them."""


class ServerFault(TemporaryError):
    """The endpoint failed. It may be down, or choke on this one prompt, so `cause` is only a hint."""

    def __init__(self, message: str, retry_after: float | None = None, cause: Cause = Cause.UNKNOWN) -> None:
        super().__init__(message, retry_after)
        self.cause = cause


class StreamCut(TemporaryError):
    """The model had begun to write, so each further try costs a whole generation."""


class Unfinished(NoAnswer):
    """The model took the prompt and did not get to an answer. With less before the question, it may."""


def error_of(
    config: Config, failure: Failure, http_status: int, retry_after: float | None, *, has_images: bool
) -> ChannelRouterError:
    status, body = failure.status, failure.error
    if status is None:
        return _without_status(f"{config.base_url} failed while answering", _cause(body, has_images))
    named = f"HTTP {status}" if status == http_status else f"HTTP {http_status}, meaning {status}"
    if status == 401:
        fault = "refused the api_key" if config.api_key else "needs an api_key"
        return FatalError(f"{config.base_url} {fault} ({named})")
    start, said = f"{config.base_url} answered {named}", _text_of(body)
    if status == 429 and "insufficient_quota" in said:
        return PermanentError(f"{start}: the account has no credit left")
    # A limit of tokens per minute that one request exceeds by itself never lifts.
    if status == 413 or (status == 429 and "request too large" in said.lower()):
        return PromptRefused(f"{start}: {Cause.LENGTH.value}", Cause.LENGTH)
    cause = _cause(body, has_images)
    if status in (400, 422):
        return _bad_request(config, start, body, cause)
    text = f"{start}: {_MEANINGS[status]}" if status in _MEANINGS else start
    if status == 503 and cause is Cause.UNKNOWN:  # it has not looked at the prompt
        return TemporaryError(text, retry_after)
    if status >= 500:
        return ServerFault(text, retry_after, cause)
    return TemporaryError(text, retry_after) if status in (408, 429) else PermanentError(text)


def names_usage_option(failure: Failure) -> bool:
    return bool(re.search("stream_options|include_usage", _text_of(failure.error)))


def _without_status(start: str, cause: Cause) -> ChannelRouterError:
    return ServerFault(start) if cause is Cause.UNKNOWN else PromptRefused(f"{start}: {cause.value}", cause)


def _bad_request(config: Config, start: str, body: Json, cause: Cause) -> PermanentError:
    blamed = body.get("param") if isinstance(body, dict) else None
    if blamed in ("model", *config.parameters):
        text = f"{start}: it does not take this value of {blamed}"
        # vLLM blames `max_tokens` when it and the prompt do not fit together, so less may still help.
        return PermanentError(text) if cause is Cause.UNKNOWN else PromptRefused(text, Cause.UNKNOWN)
    named = [key for key in config.parameters if key in _text_of(body)]
    hint = f"; it names {' and '.join(named)} from parameters" if named else ""
    if config.mcp and cause is Cause.UNKNOWN and _ABOUT_TOOLS.search(_text_of(body)):
        hint += "; it seems that this model or server takes no tools"
    return PromptRefused(f"{start}: {cause.value}{hint}", cause)


def _cause(body: Json, has_images: bool) -> Cause:
    said = _text_of(body)
    if _ABOUT_FILTER.search(said):
        return Cause.FILTER
    if _ABOUT_LENGTH.search(said):
        return Cause.LENGTH
    return Cause.IMAGES if has_images and _ABOUT_IMAGES.search(said) else Cause.UNKNOWN


def _text_of(body: Json) -> str:
    return json.dumps(body, default=str)[:MAX_BODY_CHARACTERS]
