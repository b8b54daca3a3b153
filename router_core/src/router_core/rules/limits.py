"""How long one message may be."""

from types import MappingProxyType

#: Only for a plugin that declares no limit of its own.
DEFAULT_MAX_LENGTHS = MappingProxyType(
    {
        "discord": 2_000,
        "telegram": 4_096,
        "slack": 4_000,
        "qqbot": 2_000,
        "line": 5_000,
        "email": 100_000,
        "whatsapp": 65_000,
        "matrix": 65_536,
        "msteams": 28_000,
        "mattermost": 16_383,
        "twitch": 500,
        "irc": 512,
    }
)
FALLBACK_MAX_LENGTH = 2_000


def lowered(declared: int | None, setting: int | None) -> int | None:
    """A setting can lower what the plugin declares, and stands alone where it declares nothing."""
    return min(declared, setting) if declared and setting else declared or setting


def max_length(plugin_type: str, declared: int | None, setting: int | None) -> int:
    return lowered(declared, setting) or DEFAULT_MAX_LENGTHS.get(plugin_type, FALLBACK_MAX_LENGTH)
