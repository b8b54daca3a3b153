"""The channel's settings."""

import attrs
from attrs.validators import deep_iterable, optional

from channel_sdk import Secret
from channel_sdk.validators import ids, matches, one_word, secure_url

_GUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"


@attrs.frozen
class Config:
    app_id: str = attrs.field(validator=matches(_GUID, "the Application (client) ID, a GUID"))
    app_secret: Secret = attrs.field(validator=one_word)
    tenant_id: str = attrs.field(validator=matches(_GUID, "the Directory (tenant) ID, a GUID"))
    allow_tenants: tuple[str, ...] = attrs.field(
        default=(),
        validator=[ids, deep_iterable(matches(rf"{_GUID}|\*", 'a list of tenant ids (GUIDs), or ["*"]'))],
    )
    login_tenant: str | None = attrs.field(
        default=None, validator=optional(matches(r"[\w-]+(\.[\w-]+)*", "a tenant, such as botframework.com"))
    )
    file_hosts: tuple[str, ...] = attrs.field(
        default=("https://*.sharepoint.com",),
        validator=deep_iterable(secure_url()),
    )
    login_url: str = attrs.field(default="https://login.microsoftonline.com", validator=secure_url())
    openid_url: str = attrs.field(
        default="https://login.botframework.com/v1/.well-known/openidconfiguration", validator=secure_url()
    )
    issuer: str = attrs.field(default="https://api.botframework.com", validator=secure_url())

    def is_home(self, tenant: str) -> bool:
        return tenant.lower() == self.tenant_id.lower()

    def admits(self, tenant: str) -> bool:
        others = {each.lower() for each in self.allow_tenants}
        return self.is_home(tenant) or tenant.lower() in others or "*" in others
