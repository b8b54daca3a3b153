"""No bundled plugin takes an unencrypted address off this machine, unless the operator allows it."""

from types import SimpleNamespace

import attrs
import pytest
from manual import PLUGINS

from channel_sdk.hosting import load_plugin

CONFIGS = {name: load_plugin(kind, name).manifest.config_type for kind, name in PLUGINS if kind != "store"}
ADDRESSES = [
    (name, field.name)
    for name, config in CONFIGS.items()
    if config
    for field in attrs.fields(config)
    if field.name.endswith(("_url", "endpoint"))
]


@pytest.mark.parametrize(("plugin", "setting"), ADDRESSES)
def test_a_plain_address_is_for_loopback_or_needs_leave(plugin, setting):
    fields = attrs.fields_dict(CONFIGS[plugin])
    field = fields[setting]
    scheme = "ws" if str(field.default).startswith("wss:") else "http"

    def validate(host, allowed):
        field.validator(SimpleNamespace(allow_unencrypted=allowed), field, f"{scheme}://{host}")

    validate("127.0.0.1:8000", False)
    with pytest.raises(ValueError, match=f"^{setting} must be encrypted"):
        validate("chat.example.org", False)
    if "allow_unencrypted" in fields:
        validate("chat.example.org", True)
