"""Finding, checking and configuring plugins: shared by the router and the test kit, so that they agree.

A plugin has no need of this package.
"""

from channel_sdk._errors import asked_delay
from channel_sdk._ids import id_fault
from channel_sdk._manifests import Manifest
from channel_sdk._questions import MAX_CHOICES
from channel_sdk.hosting._awaiting import must_be_awaited
from channel_sdk.hosting._binding import Hooks, PluginError, bind_instance
from channel_sdk.hosting._config import Mistake, expand_variables, structure_config
from channel_sdk.hosting._converter import nearest_name
from channel_sdk.hosting._discovery import (
    KINDS,
    Kind,
    Plugin,
    inspect_plugin,
    installed_plugins,
    load_plugin,
    read_manifest,
)
from channel_sdk.hosting._redaction import RedactingLogger, Redactor, find_secrets
from channel_sdk.hosting._rules import (
    MAX_EMITTED,
    MAX_KEY_CHARACTERS,
    MAX_POSTS,
    MAX_VALUE_BYTES,
    POST_SECONDS,
    ROUTER_KEYS,
    STAGE_HOOKS,
    check_post,
    check_usage,
    emit_fault,
    message_fault,
    quote_fault,
    verdict_fault,
)

__all__ = [
    "KINDS",
    "MAX_CHOICES",
    "MAX_EMITTED",
    "MAX_KEY_CHARACTERS",
    "MAX_POSTS",
    "MAX_VALUE_BYTES",
    "POST_SECONDS",
    "ROUTER_KEYS",
    "STAGE_HOOKS",
    "Hooks",
    "Kind",
    "Manifest",
    "Mistake",
    "Plugin",
    "PluginError",
    "RedactingLogger",
    "Redactor",
    "asked_delay",
    "bind_instance",
    "check_post",
    "check_usage",
    "emit_fault",
    "expand_variables",
    "find_secrets",
    "id_fault",
    "inspect_plugin",
    "installed_plugins",
    "load_plugin",
    "message_fault",
    "must_be_awaited",
    "nearest_name",
    "quote_fault",
    "read_manifest",
    "structure_config",
    "verdict_fault",
]
