"""The channel's settings."""

import re
from collections.abc import Callable

import attrs
from attrs.validators import deep_iterable, optional

from channel_sdk import Secret

_GUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def _is(pattern: str, wanted: str) -> Callable[[object, "attrs.Attribute[str]", str], None]:
    def validate(_: object, field: "attrs.Attribute[str]", value: str) -> None:
        if not re.fullmatch(pattern, value, re.IGNORECASE):
            raise ValueError(f"{field.name} must be {wanted}")

    return validate


def _is_one_word(_: object, field: "attrs.Attribute[Secret]", secret: Secret) -> None:
    if not re.fullmatch(r"[!-~]+", secret.reveal()):
        raise ValueError(f"{field.name} must be the Value of a client secret, with no spaces")


_is_address = _is(r"https?://[^\s/?#@]+(/[^\s?#]*)?", "an http(s) address")


@attrs.frozen
class Config:
    app_id: str = attrs.field(validator=_is(_GUID, "the Application (client) ID, a GUID"))
    app_secret: Secret = attrs.field(validator=_is_one_word)
    tenant_id: str = attrs.field(validator=_is(_GUID, "the Directory (tenant) ID, a GUID"))
    allow_tenants: tuple[str, ...] = attrs.field(
        default=(), validator=deep_iterable(_is(rf"{_GUID}|\*", 'a list of tenant ids (GUIDs), or ["*"]'))
    )
    login_tenant: str | None = attrs.field(
        default=None, validator=optional(_is(r"[\w-]+(\.[\w-]+)*", "a tenant, such as botframework.com"))
    )
    file_hosts: tuple[str, ...] = attrs.field(
        default=("https://*.sharepoint.com",),
        validator=deep_iterable(
            _is(r"https?://(\*\.)?[\w.-]+(:\d+)?", "a list of origins, such as https://*.sharepoint.com")
        ),
    )
    login_url: str = attrs.field(default="https://login.microsoftonline.com", validator=_is_address)
    openid_url: str = attrs.field(
        default="https://login.botframework.com/v1/.well-known/openidconfiguration", validator=_is_address
    )
    issuer: str = attrs.field(default="https://api.botframework.com", validator=_is_address)

    def is_home(self, tenant: str) -> bool:
        return tenant.lower() == self.tenant_id.lower()

    def admits(self, tenant: str) -> bool:
        others = {each.lower() for each in self.allow_tenants}
        return self.is_home(tenant) or tenant.lower() in others or "*" in others
