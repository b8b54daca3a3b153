"""The channel's settings."""

import attrs
from attrs.validators import deep_iterable, optional

from channel_sdk import Secret
from channel_sdk.validators import ids, matches, one_word, secure_url

_GUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"


@attrs.frozen
class Config:
    #: The bot's Microsoft App ID.
    app_id: str = attrs.field(validator=matches(_GUID, "the Application (client) ID, a GUID"))
    #: The Value of a client secret.
    app_secret: Secret = attrs.field(validator=one_word, metadata={"variable": "TEAMS_APP_SECRET"})
    #: The id of your tenant, whose people may reach the bot.
    tenant_id: str = attrs.field(validator=matches(_GUID, "the Directory (tenant) ID, a GUID"))
    #: Other tenants whose people may reach the bot, or ["*"] for all.
    allow_tenants: tuple[str, ...] = attrs.field(
        default=(),
        validator=[ids, deep_iterable(matches(rf"{_GUID}|\*", 'a list of tenant ids (GUIDs), or ["*"]'))],
    )
    #: Where the bot logs in, if not at tenant_id. The older type Multi Tenant needs "botframework.com".
    login_tenant: str | None = attrs.field(
        default=None, validator=optional(matches(r"[\w-]+(\.[\w-]+)*", "a tenant, such as botframework.com"))
    )
    #: The only origins that files are fetched from and uploaded to. They never get the token.
    file_hosts: tuple[str, ...] = attrs.field(
        default=("https://*.sharepoint.com",),
        validator=deep_iterable(secure_url()),
    )
    #: The login server. It gets the secret.
    login_url: str = attrs.field(default="https://login.microsoftonline.com", validator=secure_url())
    #: Names the keys that sign requests.
    openid_url: str = attrs.field(
        default="https://login.botframework.com/v1/.well-known/openidconfiguration", validator=secure_url()
    )
    #: The issuer of the requests, and the audience of the bot's own token.
    issuer: str = attrs.field(default="https://api.botframework.com", validator=secure_url())

    def is_home(self, tenant: str) -> bool:
        return tenant.lower() == self.tenant_id.lower()

    def admits(self, tenant: str) -> bool:
        others = {each.lower() for each in self.allow_tenants}
        return self.is_home(tenant) or tenant.lower() in others or "*" in others
