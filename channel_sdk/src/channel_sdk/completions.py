"""Errors and token counts of OpenAI-compatible endpoints.

`decode` takes a whole body or one event of a stream, and the readers take what it returns. None raises.
"""

import json
import re

import attrs

from channel_sdk._messages import Json
from channel_sdk.hosting._rules import MAX_TOKENS

__all__ = ["GIVEN_UP", "Failure", "Usage", "decode", "least_tokens", "read_failure", "read_usage"]

#: The values of `finish_reason` that mean an outage, on OpenRouter, vLLM and DeepSeek.
GIVEN_UP = ("error", "abort", "insufficient_system_resource")

#: Gemini and xAI refuse a key with 400. Only the start of the text counts: the rest may quote the chat.
_ABOUT_KEY = re.compile(
    r"API [Kk]ey (not valid|not found|expired)|Please pass a valid API key|Incorrect API key"
    r"|Missing (or invalid )?Authorization header"
)
_CJK = "\u3000-\u9fff\uf900-\ufaff"
#: One character over and over, or a stock phrase in Chinese or Japanese, which may be a single token.
_RUN = re.compile(rf"(.)\1{{3,}}|([{_CJK}]{{2,12}}?)\2{{3,}}")
#: A few digits, a few Chinese or Japanese characters, or a word. ASCII punctuation may share a word's token.
_PIECE = re.compile(rf"[0-9]{{1,4}}|[{_CJK}]{{1,3}}|[^\s\x00-@\[-`{{-\x7f{_CJK}]{{1,16}}")


@attrs.frozen
class Failure:
    """An endpoint's error."""

    #: The HTTP status that it stands for. For an error inside a 200 that is its `code`, or None if that is no
    #: status. A key that is refused with 400 gives 401.
    status: int | None
    #: It may quote the chat or the key, so it belongs in no log or record.
    error: Json = attrs.field(repr=False)


@attrs.frozen
class Usage:
    """One request's counts. `input_tokens` and `output_tokens` are always valid for `turn.report_usage`."""

    input_tokens: int = 0
    output_tokens: int = 0
    #: Of the prompt. Nearly every server has them in `input_tokens` too.
    cached_tokens: int = 0


def decode(data: str | bytes | bytearray) -> Json:
    """Return the JSON in a body or an event, or None if it is not JSON, such as a proxy's page."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def read_failure(body: Json, status: int = 200) -> Failure | None:
    """Return the failure in an answer with this HTTP status, or None if there is none."""
    match body:
        case {"error": error} | [{"error": error}, *_] if error:
            pass
        case {"choices": [{"error": error}, *_]} if error:
            pass
        case {"object": "error"}:
            error = body
        case _:
            return None if 200 <= status < 300 else Failure(status, body)
    fields = error if isinstance(error, dict) else {"message": error}
    if 200 <= status < 300:
        code = fields.get("code")
        if not isinstance(code, int | str) or not re.fullmatch("[45][0-9][0-9]", str(code)):
            return Failure(None, error)
        status = int(code)
    said = fields.get("message")
    is_about_key = status == 400 and isinstance(said, str) and _ABOUT_KEY.match(said)
    return Failure(401 if is_about_key else status, error)


def read_usage(body: Json) -> Usage:
    """Return the counts, with 0 for each that is missing or malformed."""
    match body:
        case {"usage": dict(usage)} | {"choices": [{"usage": dict(usage)}, *_]}:  # the second is Moonshot's
            pass
        case _:
            return Usage()
    prompt = _count(usage, "prompt_tokens")
    cached = max(
        _count(usage.get("prompt_tokens_details"), "cached_tokens"),
        _count(usage, "cache_read_input_tokens") + _count(usage, "cache_creation_input_tokens"),
    )
    if cached > prompt:  # so this gateway counts them apart, as Anthropic does
        prompt = min(prompt + cached, MAX_TOKENS)
    # Gemini has its reasoning only in the total.
    beyond_prompt = _count(usage, "total_tokens") - prompt if prompt else 0
    return Usage(prompt, max(_count(usage, "completion_tokens"), beyond_prompt), cached)


def least_tokens(text: str) -> int:
    """Return an estimate that errs low for the usual tokenizers: about two thirds of English prose."""
    return _PIECE.subn("", _RUN.sub(r"\1\2", text))[1] * 9 // 10


def _count(fields: Json, name: str) -> int:
    count = fields.get(name) if isinstance(fields, dict) else None
    return count if type(count) is int and 0 <= count <= MAX_TOKENS else 0
