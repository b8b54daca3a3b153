"""The settings, and the same rules for the variables that stand in for them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import attrs
from attrs.validators import ge, le, min_len, optional

from channel_sdk import FatalError, Secret
from channel_sdk.validators import secure_url

_PATH = "/v1/traces"
_NAME = r"[\w!#$%&'*+.^`|~-]+"
_VALUE = "[!-~]([ -~]*[!-~])?"


def _check_headers(_: object, field: "attrs.Attribute[Any]", headers: Mapping[str, Secret]) -> None:
    for name, value in headers.items():
        # The HTTP client's own error would quote the value.
        if not (re.fullmatch(_NAME, name, re.ASCII) and re.fullmatch(_VALUE, value.reveal())):
            raise ValueError(f"{field.name} must have names of one word, and values of one line of ASCII")


@attrs.frozen
class Config:
    endpoint: str | None = attrs.field(
        default=None, validator=optional(secure_url(unless="allow_unencrypted"))
    )
    allow_unencrypted: bool = False
    headers: Mapping[str, Secret] = attrs.field(factory=dict, validator=_check_headers)
    service_name: str | None = attrs.field(default=None, validator=optional(min_len(1)))
    sample_ratio: float = attrs.field(default=1.0, validator=[ge(0), le(1)])


def find_endpoint(config: Config, environment: Mapping[str, str]) -> str:
    """Choose as the exporter would, which would also take an unencrypted address of any machine."""
    if config.endpoint:
        has_path = urlsplit(config.endpoint).path.strip("/")
        return config.endpoint if has_path else config.endpoint.rstrip("/") + _PATH
    if not (url := environment.get(variable := "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        base = environment.get(variable := "OTEL_EXPORTER_OTLP_ENDPOINT") or "http://localhost:4318"
        url = base.removesuffix("/") + _PATH
    try:
        attrs.evolve(config, endpoint=url)
    except ValueError as error:
        raise FatalError(f"{variable}: {error}") from None
    return url


def header_secrets(config: Config, environment: Mapping[str, str]) -> Iterator[str]:
    """Yield each header's value, and the token alone of one such as `Bearer TOKEN`."""
    for value in (*(secret.reveal() for secret in config.headers.values()), *_header_values(environment)):
        yield value
        if token := re.fullmatch(r"(?i:basic|bearer) +(\S+)", value):
            yield token[1]


def _header_values(environment: Mapping[str, str]) -> Iterator[str]:
    if not environment.get(variable := "OTEL_EXPORTER_OTLP_TRACES_HEADERS"):
        variable = "OTEL_EXPORTER_OTLP_HEADERS"
    for header in filter(None, (part.strip(" \t") for part in environment.get(variable, "").split(","))):
        parts = re.fullmatch(rf"{_NAME} *= *({_VALUE})", header, re.ASCII)
        # The exporter would log a header that it cannot parse, with its value.
        if not parts or re.search(r'[";\\]', header) or not re.fullmatch(_VALUE, unquote(parts[1]).strip()):
            raise FatalError(f"{variable} must be like name=value,name=value, with URL-encoded ASCII values")
        yield from (parts[1], unquote(parts[1]).strip())
