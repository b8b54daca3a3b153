"""A webhook's request and response, free of any web framework."""

from collections.abc import Mapping

import attrs


@attrs.frozen
class WebhookRequest:
    """A request as it arrived. Header names are in lower case, and `body` is untouched, for signatures."""

    method: str
    headers: Mapping[str, str] = attrs.field(repr=False)
    body: bytes = attrs.field(repr=False)
    query: Mapping[str, str] = attrs.field(factory=dict, repr=False)


@attrs.frozen
class WebhookResponse:
    status: int = 200
    body: bytes = b""
    media_type: str = "text/plain"
