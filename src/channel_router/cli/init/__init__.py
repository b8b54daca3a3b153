"""`init`: a first configuration, for the terminal or for the plugins that are named."""

import inspect
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from importlib import resources
from importlib.metadata import EntryPoint
from pathlib import Path
from string import Template
from typing import cast

from channel_router.cli.extras import name_extra
from channel_router.cli.init import toml_text
from channel_router.cli.init.draft import Draft, Placeholder, unused
from channel_router.cli.init.settings import Setting, settings_of
from channel_router.cli.terminal import escaped
from channel_sdk import ChannelManifest, UsageError, hookimpl
from channel_sdk.hosting import Kind, Mistake, Plugin, PluginError, installed_plugins, load_plugin
from router_core.admin import WebhookListener


def init(
    config: Path = Path("router.toml"), /, *, channel: list[str] | None = None, agent: str | None = None
) -> None:
    """Write a commented configuration, which admits no strangers, and print the next steps.

    With no options it runs as it is, in the terminal. Otherwise it has each setting of the named plugins:

    - `model = "${FILL_IN_OPENAI_MODEL}"`: replace the value. Until then, `check` reports it.
    - `token = "${TELEGRAM_TOKEN}"`: a secret. Set the variable, in the environment or with `--env-file`.
    - `# history_turns = 20`: an optional setting, with its default.
    - `# port = <a whole number>`: an optional setting with no default. Replace the part in brackets.

    Parameters
    ----------
    config
        The file to write, readable only by you. One that exists is never overwritten.
    channel
        An installed channel, such as telegram. May be repeated. Its table has the plugin's name, and a second
        one NAME-2. Default: console.
    agent
        An installed agent, such as openai. Default: echo.
    """
    name = escaped(shlex.quote(f"./{config}" if str(config).startswith("-") else str(config)))
    if not channel and agent is None:
        _write(config, _read("templates/starter.toml"), 'terminal = ["you"]')
        print(f"Wrote {name}. It runs as it is, in this terminal, and its comments say what to change.\n")
        print(f"  channel-router check {name}\n  channel-router run {name}")
        return
    installed, draft = installed_plugins(), Draft()
    agent_plugin = _load("agent", "echo" if agent is None else agent, installed["agent"])
    channels: dict[str, Plugin] = {}
    for each in channel or ["console"]:
        channel_id = unused(re.sub(r"[^\w-]", "-", each, flags=re.ASCII), set(channels), "-")
        channels[channel_id] = _load("channel", each, installed["channel"])
    lines = [
        "# Optional settings are commented out, with their defaults. <This> marks a part for you to write.",
        "",
    ]
    lines += ["[agents.main]", f"use = {toml_text.value(agent_plugin.name)}"]
    lines += draft.lines("agents.main", agent_plugin.name, _settings(agent_plugin))
    for channel_id, plugin in channels.items():
        settings = _settings(plugin)
        lines += ["", f"[channels.{channel_id}]", f"use = {toml_text.value(plugin.name)}", ""]
        lines += _trigger(plugin, settings, name)
        lines += draft.lines(f"channels.{channel_id}", channel_id, settings)
    lines += _webhooks(channels, installed["channel"])
    _write(config, "\n".join(lines) + "\n", f'{next(iter(channels))} = ["YOUR_SENDER_ID"]')
    print("\n".join(_steps(name, draft.placeholders, channels)))


def _load(kind: Kind, name: str, installed: Sequence[EntryPoint]) -> Plugin:
    try:
        return load_plugin(kind, name, installed)
    except PluginError as error:
        raise UsageError(str(name_extra(Mistake(f"--{kind}", str(error))))) from None


def _settings(plugin: Plugin) -> list[Setting]:
    return settings_of(plugin.manifest.config_type)


def _trigger(plugin: Plugin, settings: list[Setting], name: str) -> list[str]:
    manifest = cast(ChannelManifest, plugin.manifest)
    mode = '# In a group, the mode says what starts a turn: "mention", "keyword", "dm_only" or "all".'
    if not manifest.is_local:
        advice, command = _how_to_get_access(manifest, name)
        return [
            f"# Nobody has access yet. {advice}",
            f"#   {command}",
            '# Or list the only senders who are allowed: add allow_from = ["SENDER_ID"] to the trigger.',
            f"# `channel-router why {name}` shows the id of anyone who was refused.",
            mode,
            'trigger = { mode = "mention" }',
        ]
    own = [str(setting.default) for setting in settings if setting.metadata.get("allow_from")]
    allow_from = f", allow_from = {toml_text.value(own)}" if own else ""
    who = "the sender ids in allow_from are allowed" if own else "whoever runs the router can write here"
    return [f"# Only {who}.", mode, f'trigger = {{ mode = "mention"{allow_from} }}']


def _how_to_get_access(manifest: ChannelManifest, name: str) -> tuple[str, str]:
    """With no `allow_from`, the default layer `roles` lets in only those who have a role."""
    if manifest.answers_strangers:
        advice = "Send the running bot a direct message, and approve the code that it answers with:"
        return advice, f"channel-router users {name} approve CODE"
    advice = "Write to the running bot, which will not answer. This then shows how to give yourself access:"
    return advice, f"channel-router why {name}"


def _webhooks(channels: dict[str, Plugin], installed: Sequence[EntryPoint]) -> list[str]:
    modules = {entry.name: entry.module for entry in installed}
    hooks = {channel_id: _hooks_in(modules[plugin.name]) for channel_id, plugin in channels.items()}
    if not (receivers := [channel_id for channel_id, own in hooks.items() if "handle_webhook" in own]):
        return []
    # One that can also connect by itself chooses by a setting.
    mark = "# " * all("run" in hooks[channel_id] for channel_id in receivers)
    listener, paths = WebhookListener(), ", ".join(f"/webhooks/{channel_id}" for channel_id in receivers)
    advice = (
        f"{'If you choose webhooks, they' if mark else 'Webhooks'} arrive at {paths}, in plain HTTP. "
        'Put a TLS proxy in front, and give the platform its address. It needs the extra "webhooks".'
    )
    table = ["[webhooks]", f'host = "{listener.host}"', f"port = {listener.port}"]
    return ["", *toml_text.comment(advice), *(mark + line for line in table)]


def _hooks_in(module: str) -> set[str]:
    """The hooks of the plugin's classes. No instance can be created before its settings are filled in."""
    own = [each for name, each in list(sys.modules.items()) if f"{name}.".startswith(f"{module}.")]
    classes = [found for each in own for found in vars(each).values() if inspect.isclass(found)]
    members = [member for found in classes for base in found.__mro__ for member in vars(base).items()]
    mark = f"{hookimpl.project_name}_impl"
    return {name for name, member in members if inspect.isfunction(member) and hasattr(member, mark)}


def _steps(name: str, placeholders: list[Placeholder], channels: dict[str, Plugin]) -> Iterator[str]:
    yield f"Wrote {name}. Next:\n"
    keys = [
        escaped(placeholder.key) + "  # or remove it" * (not placeholder.is_required)
        for placeholder in placeholders
        if not placeholder.is_secret
    ]
    exports = [
        f"export {placeholder.variable}=''"
        + f"  # or remove {escaped(placeholder.key)}" * (not placeholder.is_required)
        for placeholder in placeholders
        if placeholder.is_secret
    ]
    if not placeholders:
        yield f"1. Read {name}. There is nothing to fill in."
    if keys:
        yield "\n     ".join([f"1. Fill in these settings in {name}:", *keys])
    if exports:
        yield "\n     ".join([f"{'   And set' if keys else '1. Set'} these variables:", *exports])
    yield f"2. Try the settings and the connections:\n     channel-router check {name} --connect"
    yield f"3. Start the bot:\n     channel-router run {name}"
    for channel_id, plugin in channels.items():
        if not (manifest := cast(ChannelManifest, plugin.manifest)).is_local:
            advice, command = _how_to_get_access(manifest, name)
            yield f"\nNobody has access to {channel_id} yet. {advice}\n     {command}"


def _read(resource: str) -> str:
    return (resources.files("channel_router.cli") / resource).read_text("utf-8")


def _write(config: Path, plugins: str, admins: str) -> None:
    text = Template(_read("templates/configuration.toml.tmpl")).substitute(plugins=plugins, admins=admins)
    try:
        # Only for its owner, since a token may be pasted into it.
        with open(
            config, "x", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)
        ) as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{config} exists already: name another file, or move it away") from None
    except OSError as error:
        raise UsageError(f"{config} cannot be written: {error.strerror}") from None
