"""The public interface, as tables of facts, and its record in interface.toml.

Run this file to add what is new to the record.
"""

import argparse
import hashlib
import inspect
import json
import pkgutil
import re
import sys
import tomllib
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Literal, Protocol, get_args, get_origin

import anyio
import griffe
import httpx2
import tomli_w
from known_settings import PLUGIN_TABLES, REQUIRED, ROUTER_CLASSES, defaults
from manual import PLUGINS
from prometheus_client.parser import text_string_to_metric_families

import channel_sdk.hookspecs
from channel_sdk.hosting import ROUTER_KEYS, load_plugin
from router_core import Router, TriggerConfig
from router_core.cli import VERBS
from router_core.cli.plugin_verbs import plugin_verb, verbs_of
from router_core.config.loading import DEFAULT_LAYERS
from router_core.monitoring import monitoring_app
from router_core.routing.policy import BUILT_IN_COMMANDS
from router_core.testing import Harness
from router_core.webhooks import webhook_app

RECORD = Path(__file__).with_name("interface.toml")
UPDATE = "uv run --all-extras --group test python tests/project/interface.py"
_SDK = [m.name for m in pkgutil.iter_modules(channel_sdk.__path__, "channel_sdk.") if "._" not in m.name]
#: `hosting` is for the router alone, and `hookspecs` is recorded as hooks.
MODULES = sorted(
    {"channel_sdk", *_SDK, "channel_sdk.testing.server"} - {"channel_sdk.hosting", "channel_sdk.hookspecs"}
    | {"router_core", "router_core.monitoring", "router_core.testing", "router_core.webhooks"}
)
#: Members of the conformance suites that only pytest uses.
FOR_PYTEST = ("test_", "pytestmark", "anyio_backend")


def current():
    parts = (_hooks, _settings, _verbs, _routes, _metrics, _python_names, _frozen_files)
    return {name: facts for part in parts for name, facts in sorted(part(), key=lambda item: item[0])}


def recorded():
    return tomllib.loads(RECORD.read_text("utf-8"))


def compare(old, new):
    """Return the broken promises, and the additions."""
    broken = [f"{name} is gone" for name in old if name not in new]
    added = [name for name in new if name not in old]
    for name in (name for name in old if name in new):
        for key in old[name] | new[name]:
            before, now = old[name].get(key), new[name].get(key)
            if before is None:
                # Whoever wrote for the old interface does not give it.
                (broken if now.startswith("required") else added).append(f"{name}: {key} is new: {now}")
            elif before != now:
                broken.append(f"{name}: {key} was {before}, and is {now or 'gone'}")
    return broken, added


def _hooks():
    for found in pkgutil.iter_modules(channel_sdk.hookspecs.__path__):
        specs = getattr(import_module(f"channel_sdk.hookspecs.{found.name}"), f"{found.name.title()}Hooks")
        for name, hook in vars(specs).items():
            if not name.startswith("_"):
                signature = inspect.signature(hook)
                offered = {
                    p.name: _type(p.annotation) for p in signature.parameters.values() if p.name != "self"
                }
                facts = {"is": _kind(hook), "returns": _type(signature.return_annotation)}
                yield f"hook {found.name}.{name}", facts | offered


def _type(annotation):
    return re.sub(r"\b(\w+\.)+", "", inspect.formatannotation(annotation))


def _kind(function):
    return "async def" if inspect.iscoroutinefunction(function) else "def"


def _settings():
    tables = {name: defaults(config_type) for name, config_type in ROUTER_CLASSES.items()}
    tables["security"] = dict(DEFAULT_LAYERS)
    for kind, name in PLUGINS:
        tables[f"of the {kind} {name}"] = defaults(load_plugin(kind, name).manifest.config_type)
    for name, table in tables.items():
        inner = {"": {}}
        for key, value in table.items():
            parent, _, key = key.rpartition(".")
            inner.setdefault(parent, {})[key] = "required" if value is REQUIRED else _default(value)
        yield from ((f"settings {name} {parent}".strip(), facts) for parent, facts in inner.items())
    # A key that the router gained here could be one that somebody's plugin has.
    yield (
        "reserved keys",
        {table: ", ".join(sorted(ROUTER_KEYS[kind])) for table, kind in PLUGIN_TABLES.items()},
    )


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    if isinstance(value, str) and " " in value:
        return "some wording"
    try:
        return json.dumps(value)
    except TypeError:
        return "optional"


def _parameters(function):
    facts = {}
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters, start=1):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            facts["*" if parameter.kind is parameter.VAR_POSITIONAL else "**"] = "any"
        elif parameter.kind is parameter.KEYWORD_ONLY:
            facts[f"{parameter.name}="] = _default(parameter.default)
        else:
            facts[parameter.name] = f"{_default(parameter.default)}, at {place}"
    return facts


def _verbs():
    functions = {verb: getattr(import_module(f"router_core.cli.{verb}"), verb) for verb in VERBS}
    commands = dict(BUILT_IN_COMMANDS)
    for plugin in (load_plugin(kind, name) for kind, name in PLUGINS):
        for verb in verbs_of(plugin):
            functions[verb.name] = plugin_verb(verb.name, [], VERBS)
            actions = {action.name: " ".join([action.name, *action.parameters]) for action in verb.actions}
            yield f"verb {verb.name}, actions", actions | {"(default)": verb.actions[0].name}
        if "describe_chat_commands" in plugin.hooks:
            commands |= {command.name: command for command in plugin.hooks.call("describe_chat_commands", {})}
    for verb, function in functions.items():
        facts = {_flag(key): value for key, value in _parameters(function).items()}
        for parameter in inspect.signature(function).parameters.values():
            if get_origin(parameter.annotation) is Literal:
                facts |= {f"{parameter.name} {word}": "a choice" for word in get_args(parameter.annotation)}
        yield f"verb {verb}", facts
    yield "chat commands", {name: f"for {command.role}" for name, command in commands.items()}


def _flag(key):
    return f"--{key[:-1].replace('_', '-')}" if key.endswith("=") else key


def _routes():
    for app in (webhook_app, monitoring_app):
        for route in app(Router()).routes:
            yield f"route {route.path}", dict.fromkeys(sorted(route.methods), app.__name__)


def _metrics():
    async def scrape():
        async with Harness(default_layers=True, trigger=TriggerConfig(allow_from=["user"])) as chat:
            transport = httpx2.ASGITransport(monitoring_app(chat.router))
            await chat.say("hello")
            async with httpx2.AsyncClient(transport=transport) as http:
                return (await http.get("http://router/metrics")).text

    for family in text_string_to_metric_families(anyio.run(scrape)):
        if not family.name.endswith("_created"):  # the client library's own
            labels = ", ".join(sorted(family.samples[0].labels.keys() - {"le"}))
            yield f"metric {family.name}", {"type": family.type, "labels": labels}


def _python_names():
    """griffe finds the names, with instances' attributes.

    It cannot see what attrs generates, so the signatures are those of the imported objects.
    """
    loader, exports = griffe.GriffeLoader(), {}
    for package in ("channel_sdk", "router_core"):
        loader.load(package)
    for module in MODULES:
        source = loader.modules_collection[module]
        for name, member in source.members.items():
            if member.is_public and not member.is_module:
                exports[f"python {module}.{name}"] = member, getattr(import_module(module), name)
    classes = [real for source, real in exports.values() if source.is_class]
    for path, (source, real) in exports.items():
        if source.is_class:
            yield from _class(path, source, real, [base for base in real.__mro__[1:] if base in classes])
        else:
            yield path, _function(real) if source.is_function else {"is": "a value"}


def _function(function):
    return {"is": _kind(function)} | _parameters(function)


def _class(path, source, real, public_bases):
    facts = {"is": "a class"} | {f"derives from {base.__name__}": "yes" for base in public_bases}
    if inspect.isfunction(real.__init__) and not issubclass(real, Enum) and Protocol not in real.__bases__:
        facts |= _parameters(real.__init__)
    for name, member in sorted(source.all_members.items()):
        if name.startswith(("_", *FOR_PYTEST)) or any(hasattr(base, name) for base in public_bases):
            continue
        value = getattr(real, name, None)
        if member.is_function:
            yield f"{path}.{name}", _function(value)
        else:
            facts[f".{name}"] = _default(value.value) if isinstance(value, Enum) else "an attribute"
    yield path, facts


def _frozen_files():
    folder = RECORD.with_name("api_1")
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    digests = {path.name: hashlib.sha256(path.read_text("utf-8").encode()).hexdigest()[:16] for path in files}
    yield "frozen files of api_1", digests


def update(arguments=None):
    parser = argparse.ArgumentParser(description="Add what is new in the public interface to its record.")
    parser.add_argument("--break-promises", action="store_true", help="record removals and changes too")
    may_break, new = parser.parse_args(arguments).break_promises, current()
    broken, added = compare(recorded(), new)
    if broken and not may_break:
        sys.exit("\n".join(["Nothing was recorded, since these break a promise:", *broken]))
    RECORD.write_text(f"# The public interface. Written by: {UPDATE}\n\n{tomli_w.dumps(new)}", "utf-8")
    print("\n".join([*broken, *added]) or "Nothing is new.")


if __name__ == "__main__":
    update()
