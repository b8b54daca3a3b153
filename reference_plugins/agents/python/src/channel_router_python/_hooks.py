"""Making an agent of the target, with the hooks that the target has and no others.

The router goes by which hooks there are: one that erased nothing would pass for an erasure.
"""

import functools
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from channel_router_python._target import BadTarget, nearest
from channel_sdk import Host, hookimpl
from channel_sdk.hookspecs.agent import AgentHooks
from channel_sdk.hookspecs.module import ModuleHooks

_Function = Callable[..., Any]
_HOOKS = tuple(name for name in dir(AgentHooks) if not name.startswith("_"))


def agent_of(target: Any, host: Host) -> object:
    if inspect.isroutine(target) or isinstance(target, functools.partial):
        return SimpleNamespace(respond=_hook("respond", target, host))
    kind = target if inspect.isclass(target) else type(target)
    if "respond" not in _hook_names(target).values():
        raise BadTarget(
            f"{kind.__module__}.{kind.__qualname__} has no method `respond`. An agent is an async function "
            "of the turn, or has an `async def respond(self, turn)`. docs/own-agent.md has recipes for "
            "pydantic-ai, LangGraph and the OpenAI Agents SDK"
        )
    if inspect.isclass(target):
        _taken(target, ["host"])
        target = _call(target, inspect.signature(target), {"host": host})
    names = _hook_names(target).items()
    return SimpleNamespace(**{name: _hook(hook, getattr(target, name), host) for name, hook in names})


def _hook_names(target: object) -> dict[str, str]:
    """The hook that each of these attributes is. No `__getattr__` can invent one."""
    found = {}
    for name, member in inspect.getmembers_static(target):
        function = getattr(member, "__func__", member) if inspect.isroutine(member) else None
        mark = getattr(function, f"{hookimpl.project_name}_impl", None)
        hook = (mark and mark["specname"]) or name
        if hook in _HOOKS and (mark or callable(getattr(target, name, None))):
            found[name] = hook
        elif mark and hook in vars(ModuleHooks):
            raise BadTarget(
                f"{_line(function)}{hook} works only in a package: see `channel-router new agent`"
            )
        elif mark and not mark["optionalhook"]:
            raise BadTarget(f"{_line(function)}{hook} is not a hook of an agent{nearest(hook, _HOOKS)}")
    return found


def _hook(name: str, function: _Function, host: Host) -> _Function:
    """Return `function` as a marked hook, whose signature lacks `host` and any parameters of its own."""
    subject = f"{_line(function)}{getattr(function, '__name__', name)}"
    is_async = inspect.iscoroutinefunction(function)
    if inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function):
        hint = ", and stream with `await turn.stream(text)`" if name == "respond" else ""
        raise BadTarget(f"{subject} is a generator: return its result{hint}")
    if name == "respond" and not is_async:
        raise BadTarget(f"{subject} must be written `async def`")
    _, *offered = inspect.signature(getattr(AgentHooks, name)).parameters
    if inspect.ismethod(function):
        first = next(iter(inspect.signature(function.__func__).parameters), None)
        if first in (None, "host", *offered):
            raise BadTarget(f"{subject} needs self as its first parameter")
    taken = [each for each in _taken(function, [*offered, "host"]) if each != "host"]
    signature = inspect.signature(function)
    if name == "respond" and not taken:
        raise BadTarget(f"{subject} needs the parameter turn")
    if (
        not taken
        and offered
        and any(each.startswith("*") for each in map(str, signature.parameters.values()))
    ):
        raise BadTarget(f"{subject} must name what it takes of {', '.join(offered)}")

    def plain(*values: object) -> Any:
        return _call(function, signature, dict(zip(taken, values, strict=True), host=host))

    async def awaited(*values: object) -> Any:
        return await plain(*values)

    hook: Any = awaited if is_async else plain  # without `wraps`, through which pluggy would see `host`
    hook.__signature__ = inspect.Signature(
        [inspect.Parameter(each, inspect.Parameter.POSITIONAL_OR_KEYWORD) for each in taken]
    )
    marked: _Function = hookimpl(specname=name)(hook)
    return marked


def _taken(function: _Function, offered: list[str]) -> list[str]:
    """Which of `offered` it asks for. Any other parameter must be able to go without."""
    parameters = inspect.signature(function).parameters
    for name, parameter in parameters.items():
        is_starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name not in offered and parameter.default is parameter.empty and not is_starred:
            where = _line(function.__init__ if inspect.isclass(function) else function)
            raise BadTarget(
                f"{where}{getattr(function, '__name__', 'it')} has the parameter {name}, "
                f"and can ask only for {', '.join(offered)}"
            )
    return [name for name in parameters if name in offered]


def _call(function: _Function, signature: inspect.Signature, offered: dict[str, object]) -> Any:
    call = signature.bind_partial()
    call.arguments.update({name: value for name, value in offered.items() if name in signature.parameters})
    call.apply_defaults()
    return function(*call.args, **call.kwargs)


def _line(function: Any) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
