"""The one module that touches pluggy's manager.

Pluggy declares and validates, but it does not await, so each hook is resolved here once and then called
directly. Every plugin gets a manager of its own, so that a call cannot reach another instance.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import attrs
import pluggy

from channel_sdk._errors import ChannelRouterError
from channel_sdk.hookspecs.agent import AgentHooks
from channel_sdk.hookspecs.channel import ChannelHooks
from channel_sdk.hookspecs.instance import InstanceHooks
from channel_sdk.hookspecs.layer import LayerHooks
from channel_sdk.hookspecs.module import ModuleHooks
from channel_sdk.hookspecs.observer import ObserverHooks
from channel_sdk.hookspecs.store import StoreHooks
from channel_sdk.hosting._annotations import annotation_faults
from channel_sdk.hosting._converter import nearest_name
from channel_sdk.hosting._rules import STAGE_HOOKS
from channel_sdk.hosting._threads import ThreadPool

SPECS = {
    "channel": ChannelHooks,
    "layer": LayerHooks,
    "agent": AgentHooks,
    "observer": ObserverHooks,
    "store": StoreHooks,
}
_INSTANCE = "start stop run_verb run_chat_command"
#: The hooks that `api_version` 1 began with. An unmarked method of such a name is refused, since a layer that
#: forgot @hookimpl would check nothing. Never add a name: a working plugin may have such a method.
#: A store's own hooks need no entry, as all are required.
RESERVED = {
    "channel": f"{_INSTANCE} run handle_webhook send_message send_messages send_attachment edit_message "
    "send_typing reply_limits fetch_attachment",
    "layer": f"{_INSTANCE} check_rate sanitize review check_permission process_reply ask_confirmation "
    "filter_response filter_partial",
    "agent": f"{_INSTANCE} respond",
    "observer": f"{_INSTANCE} on_event on_missed",
    "store": _INSTANCE,
    "module": "manifest create audit_setup describe_verbs describe_chat_commands",
}
#: These are given something to await. A store's hooks cannot run in threads either, which keep no order.
ASYNC_ONLY = ("respond", "run", "handle_webhook", "ask_confirmation")
_ORDERING_OPTIONS = ("wrapper", "hookwrapper", "tryfirst", "trylast")
OUTDATED_STORE = (
    "it is a store of api_version 1, and stores now need api_version 2: upgrade the store's package. "
    "In a store of your own, make commit take a batch and read_records a page, add swap_value, "
    'delete_records and read_summary, and set api_version=2 (see "Upgrading a store" in docs/stores.md)'
)


class PluginError(ChannelRouterError):
    """A plugin is missing, cannot be imported, or breaks the contract."""


@attrs.frozen
class Hooks:
    """The hooks that one module or object has."""

    #: Each takes the offered arguments.
    bound: Mapping[str, Callable[[Mapping[str, object]], Any]]
    #: Annotations that contradict the contract, each with its line. The hooks may work all the same.
    warnings: tuple[str, ...] = ()
    #: The arguments that each hook takes.
    parameters: Mapping[str, tuple[str, ...]] = attrs.Factory(dict)

    def __contains__(self, name: str) -> bool:
        return name in self.bound

    def call(self, name: str, offered: Mapping[str, object]) -> Any:
        """Call a hook with those of the `offered` arguments that it takes. Await an async hook's result."""
        return self.bound[name](offered)


def _taking(parameters: tuple[str, ...], hook: Callable[..., Any]) -> Callable[[Mapping[str, object]], Any]:
    match parameters:
        case []:
            return lambda _: hook()
        case [only]:
            return lambda offered: hook(offered[only])
        case several:
            pick = itemgetter(*several)
            return lambda offered: hook(*pick(offered))


def bind_module(module: object) -> Hooks:
    return _bind(module, (ModuleHooks,), RESERVED["module"].split(), required=[("manifest",), ("create",)])


def bind_instance(kind: str, instance: object) -> Hooks:
    """Resolve the hooks of a plugin's object, or raise `PluginError` with every line to change.

    An object that is handed to the router directly has no module, so it may carry the module's hooks too.
    """
    if kind == "store" and _is_outdated_store(instance):
        raise PluginError(OUTDATED_STORE)
    required: dict[str, list[tuple[str, ...]]] = {
        "channel": [("send_message",), ("run", "handle_webhook")],
        "layer": [tuple(STAGE_HOOKS.values())],
        "agent": [("respond",)],
        "observer": [("on_event",)],
        "store": [(name,) for name in _specified(StoreHooks) if name not in _specified(InstanceHooks)],
    }
    return _bind(instance, (SPECS[kind], ModuleHooks), RESERVED[kind].split(), required[kind])


def _is_outdated_store(store: Any) -> bool:
    """An object that is handed over need not have a manifest, but version 1's `commit` took `changes`."""
    # Any other fault is reported by the checks that follow.
    with suppress(Exception):
        if "changes" in inspect.signature(store.commit).parameters:
            return True
    with suppress(Exception):
        return hasattr(store.manifest, "channel_sdk_impl") and store.manifest().api_version == 1
    return False


def _specified(specs: type) -> dict[str, Callable[..., object]]:
    return {name: getattr(specs, name) for name in dir(specs) if not name.startswith("_")}


def _bind(
    plugin: object, specs: tuple[type, ...], reserved: list[str], required: list[tuple[str, ...]]
) -> Hooks:
    manager = pluggy.PluginManager("channel_sdk")
    for group in specs:
        manager.add_hookspecs(group)
    known = {name: spec for group in specs for name, spec in _specified(group).items()}
    faults: list[str] = []
    present: set[str] = set()
    # Registered in the plugin's place: pluggy would call its `__eq__`, which may read fields not yet set.
    marked = SimpleNamespace()
    for attribute in dir(plugin):
        if (options := manager.parse_hookimpl_opts(plugin, attribute)) is not None:
            function = getattr(plugin, attribute)
            name = options.get("specname") or attribute
            if name not in known and options.get("optionalhook"):  # a hook of another version of the SDK
                continue
            may_block = name not in ASYNC_ONLY and StoreHooks not in specs
            found_faults = _faults(name, function, options, known, may_block)
            faults += [f"{_line(function)}: {fault}" for fault in found_faults]
            if name in present:
                faults.append(f"{_line(function)}: {name} is implemented twice")
            present.add(name)
            setattr(marked, attribute, function)
        elif attribute in reserved and inspect.isroutine(inspect.getattr_static(plugin, attribute, None)):
            where = _line(getattr(plugin, attribute))
            faults.append(f"{where}: {attribute} is named like a hook: add @hookimpl, or rename it")
            present.add(attribute)
    for choices in required:
        if present.isdisjoint(choices):
            faults.append(f"{_line(plugin)}: add the hook {' or '.join(choices)}, marked with @hookimpl")
    if faults:
        raise PluginError("\n".join(faults))
    manager.register(marked)
    found = {name: getattr(manager.hook, name).get_hookimpls()[0].function for name in present}
    manager.unregister(marked)  # a manager is a cycle, and would keep a replaced plugin alive
    parameters = {name: tuple(inspect.signature(hook).parameters) for name, hook in found.items()}
    bound, threads = {name: _taking(parameters[name], hook) for name, hook in found.items()}, ThreadPool()
    for name, hook in found.items():
        if inspect.iscoroutinefunction(known[name]) and not inspect.iscoroutinefunction(hook):
            bound[name] = partial(threads.run, bound[name])
    warnings = [
        f"{_line(hook)}: {fault}"
        for name, hook in sorted(found.items())
        for fault in annotation_faults(name, hook, known[name])
    ]
    return Hooks(bound, tuple(warnings), parameters)


def _faults(
    name: str,
    function: Callable[..., object],
    options: Mapping[str, object],
    known: Mapping[str, Callable[..., object]],
    may_block: bool,
) -> Iterator[str]:
    if name not in known:
        yield f"{name} is not a hook of this kind of plugin{nearest_name(name, known)}"
        return
    for option in _ORDERING_OPTIONS:
        if options.get(option):
            yield f"remove {option} from {name}: the configuration orders plugins"
    is_async = inspect.iscoroutinefunction(known[name])
    is_right_kind = inspect.iscoroutinefunction(function) == is_async or (is_async and may_block)
    if not is_right_kind or inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function):
        yield f"{name} must be written `{'async def' if is_async else 'def'} {name}`, and return its result"
    offered = list(inspect.signature(known[name]).parameters)[1:]
    if inspect.ismethod(function):
        first = next(iter(inspect.signature(function.__func__).parameters), None)
        if first is None or first in offered:
            yield f"{name} needs self as its first parameter"
            return
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.POSITIONAL_ONLY):
            yield f"{name} cannot have the {parameter.kind.description} parameter {parameter.name}"
        elif parameter.name not in offered:
            yield f"{name} has no parameter {parameter.name}; it offers {', '.join(offered) or 'none'}"


def _line(subject: object) -> str:
    if callable(subject) and (code := getattr(inspect.unwrap(subject), "__code__", None)):
        return f"{code.co_filename}:{code.co_firstlineno}"
    if inspect.ismodule(subject):
        return subject.__file__ or subject.__name__
    return f"{type(subject).__module__}.{type(subject).__qualname__}"
