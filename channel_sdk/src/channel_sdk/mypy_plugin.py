"""A mypy plugin that checks each `@hookimpl` against its specification.

With mypy 2.5 or later, put `plugins = ["channel_sdk.mypy_plugin"]` under `[tool.mypy]`, as `channel-router
new` does. It finds misspelt hooks and parameters, a missing `@hookimpl` or `async`, and wrong types, under
the error code `hook`. At load, a wrong annotation is only a warning.

Notes:

A hook takes only the parameters that it wants, so no base class or protocol could do this.

A parameter may have a wider type than the specification's, and a result a narrower one, such as `-> Allow`.
`Any`, `object` and no annotation always pass. So does any result of a hook that is specified with `-> None`,
and an unknown hook with `optionalhook=True`. Silence an error with `# type: ignore[hook]`.

`check`, start-up and the test kit's `annotations_fit_the_hooks` report only an annotation that no value could
satisfy. They compare classes, not what a list holds, and skip a name that is imported only under
`TYPE_CHECKING`. mypy also finds a type that is partly wrong, such as `-> Verdict | None`, or a parameter that
leaves out `None`.

Limits:

- A wrong value, such as `Allow(content=...)` from `review`, is found by neither. The message gets the outcome
  `layer_failed`, and the test kit fails.
- With another decorator below `@hookimpl`, only the hook's name is checked, since the decorator may change
  its types.
- In a class with no `@hookimpl` at all, the missing one is found only if `create` has `return TheClass(...)`,
  and `manifest` is annotated with its kind's class.
- A required hook that is missing, or a hook of another kind of plugin, shows only at load.
- Other type checkers do not load mypy's plugins.
"""

import inspect
from collections.abc import Callable, Iterator

from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.messages import format_type
from mypy.nodes import (
    CallExpr,
    Context,
    Decorator,
    Expression,
    FuncDef,
    Import,
    ImportFrom,
    MypyFile,
    RefExpr,
    StrExpr,
    TypeInfo,
)
from mypy.plugin import MethodContext, Plugin
from mypy.subtypes import is_subtype
from mypy.traverser import all_return_statements
from mypy.types import CallableType, Instance, NoneType, Type, get_proper_type

from channel_sdk.hookspecs.instance import InstanceHooks
from channel_sdk.hookspecs.module import ModuleHooks
from channel_sdk.hosting._binding import ASYNC_ONLY, RESERVED, SPECS
from channel_sdk.hosting._converter import nearest_name

HOOK = ErrorCode("hook", "Check that hooks match their specifications", "channel_sdk")

_GROUPS = {**SPECS, "module": ModuleHooks, "instance": InstanceHooks}
#: The group that specifies each hook. No two groups share a name.
_GROUP_OF = {name: key for key, group in _GROUPS.items() for name in vars(group) if not name.startswith("_")}

_Faults = Iterator[tuple[Context, str]]


class HookPlugin(Plugin):
    def get_additional_deps(self, file: MypyFile) -> list[tuple[int, str, int]]:
        """A plugin does not import the specifications, so mypy would not read them."""
        imported = [each.id for each in file.imports if isinstance(each, ImportFrom)]
        imported += [name for each in file.imports if isinstance(each, Import) for name, _ in each.ids]
        if {"channel_sdk", "channel_sdk.hookspecs"}.isdisjoint(imported):
            return []
        modules = [group.__module__ for group in _GROUPS.values()]
        return [] if file.fullname in modules else [(10, module, -1) for module in modules]

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        return self._check if fullname.endswith(".HookimplMarker.__call__") else None

    def _check(self, call: MethodContext) -> Type:
        """mypy shows a plugin the decorator alone, so the function is looked up in the scope."""
        checker, marker = call.api, call.context
        assert isinstance(checker, TypeChecker)
        scope = checker.scope.active_class() or checker.tree
        for node in (symbol.node for symbol in scope.names.values()):
            if isinstance(node, Decorator) and marker in node.decorators and _is_ours(marker):
                for place, fault in self._faults(node, marker, scope, checker.tree):
                    checker.fail(fault, place, code=HOOK)
        return call.default_return_type

    def _faults(
        self, node: Decorator, marker: Context, scope: TypeInfo | MypyFile, file: MypyFile
    ) -> _Faults:
        function, options = node.func, _options(marker)
        named = options.get("specname", StrExpr(function.name))
        if not isinstance(named, StrExpr):
            return
        name = named.value
        if name not in _GROUP_OF:
            optional = options.get("optionalhook")
            if optional is None or (isinstance(optional, RefExpr) and optional.fullname == "builtins.False"):
                yield function, f"{name} is not a hook{nearest_name(name, _GROUP_OF)}"
            return
        # A decorator below the marker may change the signature.
        if marker is node.decorators[-1]:
            yield from self._signature_faults(name, function)
        if isinstance(scope, MypyFile) or _GROUP_OF[name] in SPECS:
            yield from _unmarked(scope, _GROUP_OF[name], file, function)
        if name == "create":
            yield from _unmarked_in_result(function, file)

    def _signature_faults(self, name: str, function: FuncDef) -> _Faults:
        group = _GROUPS[_GROUP_OF[name]]
        is_async = inspect.iscoroutinefunction(getattr(group, name))
        may_block = is_async and name not in ASYNC_ONLY and _GROUP_OF[name] != "store"
        if function.is_coroutine != is_async and not may_block:
            yield function, f"{name} must be written `{'async def' if is_async else 'def'} {name}`"
        found = self.lookup_fully_qualified(f"{group.__module__}.{group.__name__}.{name}")
        if not (found and isinstance(found.node, Decorator)):
            return
        spec, written = found.node.func.type, function.type
        assert isinstance(spec, CallableType)
        offered = dict(zip(map(str, spec.arg_names[1:]), spec.arg_types[1:], strict=True))
        first = 1 if function.info and not function.is_static else 0
        for index, argument in list(enumerate(function.arguments))[first:]:
            key = argument.variable.name
            if key not in offered:
                yield argument, f"{name} has no parameter {key}; it offers {', '.join(offered) or 'none'}"
            elif isinstance(written, CallableType) and not is_subtype(offered[key], written.arg_types[index]):
                theirs, ours = self._shown(written.arg_types[index]), self._shown(offered[key])
                yield argument, f"{name} has {key} annotated as {theirs}, but is given {ours}"
        if isinstance(written, CallableType):
            result, wanted = _result(written, function.is_coroutine), _result(spec, is_async)
            if not _may_return(result, wanted):
                theirs, ours = self._shown(result), self._shown(wanted)
                yield function, f"{name} is annotated to return {theirs}, but must return {ours}"

    def _shown(self, annotation: Type) -> str:
        return format_type(annotation, self.options)


def _is_ours(marker: Context) -> bool:
    """pytest's marker, and any other project's, has the same class."""
    reference = marker.callee if isinstance(marker, CallExpr) else marker
    return isinstance(reference, RefExpr) and reference.fullname == "channel_sdk.hookspecs.hookimpl"


def _options(marker: Context) -> dict[str | None, Expression]:
    return dict(zip(marker.arg_names, marker.args, strict=True)) if isinstance(marker, CallExpr) else {}


def _result(signature: CallableType, is_async: bool) -> Type:
    result = get_proper_type(signature.ret_type)
    is_coroutine = is_async and isinstance(result, Instance) and result.type.fullname == "typing.Coroutine"
    return result.args[2] if is_coroutine and isinstance(result, Instance) else result


def _may_return(result: Type, wanted: Type) -> bool:
    """`object` claims nothing, and nobody reads the result of a hook that is specified with None."""
    proper = get_proper_type(result)
    is_object = isinstance(proper, Instance) and proper.type.fullname == "builtins.object"
    return is_object or isinstance(get_proper_type(wanted), NoneType) or is_subtype(result, wanted)


def _unmarked(scope: TypeInfo | MypyFile, kind: str, file: MypyFile, fallback: Context) -> _Faults:
    """mypy reports only in the file at hand, so a function of another file is named at `fallback`."""
    for name in RESERVED.get(kind, "").split():
        symbol = scope.get(name) if isinstance(scope, TypeInfo) else scope.names.get(name)
        if symbol and isinstance(function := symbol.node, FuncDef):
            owner = function.info.module_name if function.info else function.fullname.rpartition(".")[0]
            place, shown = (function, name) if owner == file.fullname else (fallback, function.fullname)
            yield place, f"{shown} is named like a hook: add @hookimpl, or rename it"


def _unmarked_in_result(create: FuncDef, file: MypyFile) -> _Faults:
    """A class with no marker at all is known only from `create`, and its kind only from `manifest`."""
    manifest = symbol.node if (symbol := file.names.get("manifest")) else None
    if not (isinstance(manifest, Decorator) and isinstance(manifest.func.type, CallableType)):
        return
    declared = get_proper_type(manifest.func.type.ret_type)
    kind = declared.type.name.removesuffix("Manifest").lower() if isinstance(declared, Instance) else ""
    for statement in all_return_statements(create):
        callee = statement.expr.callee if isinstance(statement.expr, CallExpr) else None
        if isinstance(callee, RefExpr) and isinstance(callee.node, TypeInfo):
            yield from _unmarked(callee.node, kind, file, statement)


def plugin(version: str) -> type[Plugin]:
    return HookPlugin
