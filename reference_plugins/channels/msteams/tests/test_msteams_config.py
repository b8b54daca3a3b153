"""Mistakes in the settings."""

import pytest
from fake_msteams import APP_ID, APP_SECRET, TENANT

from channel_router_msteams import Config
from channel_sdk import Secret


@pytest.mark.parametrize(
    "mistake",
    [
        {"app_id": "my-bot"},
        {"app_secret": Secret("two words")},
        {"tenant_id": "example.org"},
        {"allow_tenants": ("example.org",)},
        {"login_tenant": "../common"},
        {"file_hosts": ("https://*",)},
        {"login_url": "login.example.org"},
    ],
    ids=lambda mistake: next(iter(mistake)),
)
def test_mistaken_setting_is_named(mistake):
    with pytest.raises(ValueError, match=f"^{next(iter(mistake))} must be"):
        Config(**{"app_id": APP_ID, "app_secret": Secret(APP_SECRET), "tenant_id": TENANT} | mistake)
