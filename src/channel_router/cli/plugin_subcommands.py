"""Subcommands that plugins describe: `channel-router NAME CONFIG [ACTION PARAMETER...]`."""

import difflib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import anyio
from cyclopts import Parameter

from channel_router.cli.display import print_json, print_table
from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.opening import open_store
from channel_router.cli.outline import Outline
from channel_router.cli.similar_ids import warn_of_similar_id
from channel_router.cli.terminal import escaped_lines
from channel_sdk import Action, ChannelRouterError, UsageError, Verb
from channel_sdk.hosting import Kind, Plugin, PluginError, installed_plugins, load_plugin, nearest_name
from router_core.admin import Environment, PluginConfig

#: The order of the search. Channels come last, since their libraries are the slowest to import.
_KINDS: tuple[Kind, ...] = ("layer", "store", "agent", "observer", "channel")

#: Subcommands that operators expect from other servers. The nearest name, such as `replay`, would mislead.
_INSTEAD = {
    "reload": "send the router's process SIGHUP, as in `kill -HUP PID`",
    "stop": "send the router's process SIGTERM, as in `kill PID`",
    "start": "use `run`",
}

_HELP = """{summary}.

{actions}

It creates the store if there is none, so run it as the router's user.

Parameters
----------
config
    The configuration file.
action
    One of the actions above, and its parameters. Default: {default}.
instance
    The name of the plugin's table, where the configuration has several with this subcommand.
json
    Print the result as JSON.
"""


def verbs_of(plugin: Plugin) -> Sequence[Verb]:
    hooks = plugin.hooks
    try:
        verbs = list(hooks.call("describe_verbs", {})) if "describe_verbs" in hooks else []
    except (Exception, SystemExit) as error:
        raise PluginError(f"describe_verbs raised {type(error).__name__}: {error}") from error
    if not all(isinstance(verb, Verb) and verb.actions for verb in verbs):
        raise PluginError("describe_verbs must return a list of Verb, each with at least one Action")
    return verbs


def plugin_subcommand(name: str, arguments: Sequence[str], built_in: Collection[str]) -> Callable[..., None]:
    """Return the function for a subcommand that is not the command's own, or raise `UsageError`."""
    described = _describe(name, arguments, built_in)

    def command(
        config: Path,
        /,
        *action: Annotated[str, Parameter(allow_leading_hyphen=True)],  # as Telegram's ids have
        instance: str | None = None,
        json: bool = False,
        env_file: EnvFile = None,
    ) -> None:
        outline = Outline.load(config, read_environment(env_file))
        chosen = _choose(outline, name, instance)
        verb = next(verb for verb in verbs_of(chosen.plugin) if verb.name == name)
        _show(anyio.run(_run, outline, chosen, name, *_parse(outline, verb, action)), json)

    actions = "\n".join(f"- `{_usage(action)}`: {action.summary}" for action in described.actions)
    summary, default = described.summary.rstrip("."), described.actions[0].name
    command.__doc__ = _HELP.format(summary=summary, actions=actions, default=default)
    return command


def _describe(name: str, arguments: Sequence[str], built_in: Collection[str]) -> Verb:
    """A plugin that nobody configured is imported only for its help, or to say that it is not configured."""
    known = list(built_in)
    words = (word for before, word in pairwise(["", *arguments]) if before != "--env-file")
    config = next((Path(word) for word in words if not word.startswith("-")), None)
    for kind in _KINDS if config else ():
        with suppress(ChannelRouterError):  # the subcommand itself reports a bad file
            for _, verb in _configured(Outline.load(config or Path(), Environment(), needs=()), kind):
                if verb.name == name:
                    return verb
    for _, verb in () if difflib.get_close_matches(name, built_in, cutoff=0.75) else _installed():
        if verb.name == name:
            return verb
        known.append(verb.name)
    hint = f": {_INSTEAD[name]}" if name in _INSTEAD else nearest_name(name, known)
    raise UsageError(f"{name!r} is not a subcommand{hint}")


def _installed() -> Iterator[tuple[str, Verb]]:
    """Yield each installed plugin's kind and name with each of its subcommands."""
    for kind in _KINDS:
        for entry in installed_plugins()[kind]:
            with suppress(PluginError):
                verbs = verbs_of(load_plugin(kind, entry.name, [entry]))
                yield from ((f"{kind} {entry.name!r}", verb) for verb in verbs)


def _configured(outline: Outline, kind: Kind) -> Iterator[tuple[str, Verb]]:
    """Yield each instance's id with each of its subcommands."""
    if kind == "store":
        yield from ((outline.store.id, verb) for verb in verbs_of(outline.store.plugin))
        return
    installed = installed_plugins()[kind]
    for name, table in outline.tables(kind).items():
        with suppress(PluginError):  # `check` reports it, and the subcommand is most likely another plugin's
            yield from (
                (name, verb) for verb in verbs_of(load_plugin(kind, str(table.get("use")), installed))
            )


def _choose(outline: Outline, verb: str, instance: str | None) -> PluginConfig:
    candidates: list[str] = []
    for kind in _KINDS:
        names = [name for name, offered in _configured(outline, kind) if offered.name == verb]
        if len(names) > 1 and instance is None:
            owners = " and ".join(names)
            raise UsageError(f"{owners} each have the subcommand {verb}: choose with --instance NAME")
        if names and instance in (None, *names):
            return outline.store if kind == "store" else outline.plugin(kind, instance or names[0])
        candidates += names
    if instance and candidates:
        raise UsageError(
            f"no instance {instance!r} has the subcommand {verb}{nearest_name(instance, candidates)}"
        )
    owner = next(plugin for plugin, offered in _installed() if offered.name == verb)
    raise UsageError(f"{outline.path} uses no plugin that has the subcommand {verb}: it needs the {owner}")


def _parse(outline: Outline, verb: Verb, words: Sequence[str]) -> tuple[str, dict[str, str]]:
    actions = {action.name: action for action in verb.actions}
    name, *values = words or [verb.actions[0].name]
    if (action := actions.get(name)) is None:
        raise UsageError(f"{verb.name} has no action {name!r}{nearest_name(name, actions)}")
    if len(values) != len(action.parameters):
        raise UsageError(f"usage: channel-router {verb.name} CONFIG {_usage(action)}")
    arguments = dict(zip(action.parameters, values, strict=True))
    outline.chosen_channels(arguments.get("channel"))
    return name, arguments


def _usage(action: Action) -> str:
    return " ".join((action.name, *map(str.upper, action.parameters)))


async def _run(
    outline: Outline, config: PluginConfig, verb: str, action: str, arguments: Mapping[str, str]
) -> Any:
    async with open_store(outline, may_create=True) as store:
        if {"channel", "sender"} <= arguments.keys():
            await warn_of_similar_id(store, arguments["channel"], "sender", arguments["sender"])
        return await store.run_verb(config, verb, action, arguments)


def _show(result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result)
    elif isinstance(result, str):
        print(escaped_lines(result, "  "))
    elif result:
        columns = list(dict.fromkeys(key for row in result for key in row))
        print_table(columns, ([row.get(key) for key in columns] for row in result))
    else:
        print("Nothing to show.")
