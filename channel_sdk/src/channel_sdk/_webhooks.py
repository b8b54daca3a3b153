"""Webhooks, without a web framework."""

from collections.abc import Mapping

import attrs


@attrs.frozen
class WebhookRequest:
    """A request as it arrived, with its `method` and `query`."""

    method: str
    #: The names are in lower case.
    headers: Mapping[str, str] = attrs.field(repr=False)
    #: The untouched bytes, for checking a signature.
    body: bytes = attrs.field(repr=False)
    query: Mapping[str, str] = attrs.field(factory=dict, repr=False)


@attrs.frozen
class WebhookResponse:
    """The `status`, `body` and `media_type` to answer with. By default it is an empty 200."""

    status: int = 200
    body: bytes = b""
    media_type: str = "text/plain"
