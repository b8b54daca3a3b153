"""Comparing a hook's annotations with its specification.

Whoever runs the plugin sees the result, so only an annotation that no value could satisfy is named.
`channel_sdk.mypy_plugin` is stricter.
"""

import inspect
from collections.abc import Callable, Iterator
from types import SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints


def annotation_faults(name: str, hook: Callable[..., object], spec: Callable[..., object]) -> Iterator[str]:
    hook = getattr(hook, "__func__", hook)
    # A decorator may convert the arguments or the result.
    if not inspect.isfunction(hook) or hasattr(hook, "__wrapped__"):
        return
    for key, written in hook.__annotations__.items():
        if (specified := spec.__annotations__.get(key)) is None:  # `self`, or a result that nobody reads
            continue
        try:
            # One at a time, so that a name which only a type checker imports hides no other error.
            holder = SimpleNamespace(__annotations__={key: written})
            ours, theirs = _classes(specified), _classes(get_type_hints(holder, hook.__globals__, {})[key])
            if any(_is_subclass(a, b) or _is_subclass(b, a) for a in ours for b in theirs):
                continue
        except Exception:
            continue
        if key == "return":
            yield f"{name} is annotated to return {_shown(theirs)}, but must return {_shown(ours)}"
        else:
            yield f"{name} has {key} annotated as {_shown(theirs)}, but is given {_shown(ours)}"


def _classes(annotation: Any) -> list[type]:
    """Return the classes that it admits. `object` stands for whatever cannot be told."""
    origin = get_origin(annotation)
    if origin in (Union, UnionType):
        return [each for member in get_args(annotation) for each in _classes(member)]
    if origin is Literal:
        return [type(value) for value in get_args(annotation)]
    found = origin or annotation
    return [found if isinstance(found, type) and found is not Any else object]


def _is_subclass(narrow: type, wide: type) -> bool:
    if getattr(wide, "_is_protocol", False):  # `issubclass` refuses most protocols
        return {name for name, member in vars(wide).items() if inspect.isfunction(member)} <= set(dir(narrow))
    return issubclass(narrow, (float, int) if wide is float else wide)


def _shown(classes: list[type]) -> str:
    return " | ".join(dict.fromkeys(each.__name__.replace("NoneType", "None") for each in classes))
