"""How the chats that have rules of their own differ from their channels."""

import json
from collections.abc import Iterator

import attrs

from channel_sdk.hosting import STAGE_HOOKS
from router_core.admin import Setup, chat_key


def describe_chats(setup: Setup) -> Iterator[str]:
    """Yield a heading for each such chat, and under it a line for each key that differs."""
    for channel_id, rules in setup.rules.items():
        usual = _in_force(setup, channel_id, None) if rules.chats else {}
        for chat_id in rules.chats:
            own = _in_force(setup, channel_id, chat_id)
            keys = [key for key in own if own[key] != usual[key]]
            verdict = "has its own rules:" if keys else "has the same rules as its channel."
            yield f"[{chat_key(channel_id, chat_id)}] {verdict}"
            yield from (f"  {key} = {_written(own[key])} (channel: {_written(usual[key])})" for key in keys)


def _in_force(setup: Setup, channel_id: str, chat_id: str | None) -> dict[str, object]:
    rules = setup.rules_of(channel_id, chat_id)
    tables = {
        "trigger": attrs.asdict(rules.trigger),
        "security": {**dict.fromkeys(STAGE_HOOKS, ()), **setup.security, **rules.security},
        "reply": attrs.asdict(rules.reply),
        "router": attrs.asdict(rules.options or setup.options),
    }
    keys = {f"{name}.{key}": value for name, table in tables.items() for key, value in table.items()}
    return {"agent": rules.agent or setup.default_agent, **keys}


def _written(value: object) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)
