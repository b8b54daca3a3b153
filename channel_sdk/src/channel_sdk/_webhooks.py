"""Webhooks, without a web framework."""

from collections.abc import Mapping

import attrs


def _with_lower_case_names(headers: Mapping[str, str]) -> Mapping[str, str]:
    return {name.lower(): value for name, value in headers.items()}


@attrs.frozen
class WebhookRequest:
    """A request as it arrived: its `method`, `headers` with lower-case names, raw `body` and `query`."""

    method: str
    #: The names are in lower case, however they were given.
    headers: Mapping[str, str] = attrs.field(repr=False, converter=_with_lower_case_names)
    #: The untouched bytes, for checking a signature.
    body: bytes = attrs.field(repr=False)
    query: Mapping[str, str] = attrs.field(factory=dict, repr=False)


@attrs.frozen
class WebhookResponse:
    """The `status`, `body` and `media_type` to answer with. By default it is an empty 200."""

    status: int = 200
    body: bytes = b""
    media_type: str = "text/plain"
