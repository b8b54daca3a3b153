"""Finding the target's object, beside the configuration or in the environment."""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

import attrs

from channel_router_python._target import BadTarget, Target, holds, nearest


@attrs.frozen
class _Folder:
    """Finds a folder's modules after every other finder has failed, so that it hides nothing.

    Even last on `sys.path`, a google.py would hide the namespace package of that name.
    """

    path: Path

    def find_spec(self, name: str, path: Sequence[str] | None, _: object = None, /) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(self.path)]) if path is None else None


def load(target: Target) -> object:
    found: object = _import(target)
    owner = getattr(found, "__file__", None) or target.module
    for name in target.name.split("."):
        if not hasattr(found, name):
            public = [each for each in dir(found) if not each.startswith("_")]
            raise BadTarget(f"{owner} has no {name!r}{nearest(name, public)}")
        found, owner = getattr(found, name), name
    return found


def hidden_modules(target: Target) -> list[str]:
    """Warn of the siblings that an `import` in the target would not get."""
    names = _modules_in(target.folder) if _is_beside(target) else []
    return [clash for name in names if name != "__main__" and (clash := _clash(target.folder, name))]


def _import(target: Target) -> ModuleType:
    top = target.module.partition(".")[0]
    importlib.invalidate_caches()  # a reload may name a file that is new
    if _is_beside(target):
        if _Folder(target.folder) not in sys.meta_path:
            sys.meta_path.append(_Folder(target.folder))
        if clash := _clash(target.folder, top):
            raise BadTarget(clash)
    elif _is_of_another_folder(target, top):
        raise _not_found(target)
    try:
        return importlib.import_module(target.module)
    except ModuleNotFoundError as error:
        if f"{target.module}.".startswith(f"{error.name}."):
            raise _not_found(target) from None
        raise


def _is_beside(target: Target) -> bool:
    path = target.folder.joinpath(*target.module.split("."))
    return path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()


def _is_of_another_folder(target: Target, top: str) -> bool:
    """Another agent's folder is no part of the environment."""
    others = [each.path for each in sys.meta_path if isinstance(each, _Folder) and each.path != target.folder]
    return any(holds(folder, top, place) for folder in others for place in _places(top))


def _places(top: str) -> list[Path]:
    """Where `import top` leads, without running it. A module that is built in has no place."""
    spec = (
        getattr(sys.modules[top], "__spec__", None) if top in sys.modules else importlib.util.find_spec(top)
    )
    if spec is None:
        return []
    return [
        Path(each) for each in spec.submodule_search_locations or [spec.origin] * spec.has_location if each
    ]


def _clash(folder: Path, top: str) -> str | None:
    places = _places(top)
    # The folder may also be on `sys.path`, and under another name.
    if any(holds(folder, top, place.parent.resolve() / place.name) for place in places):
        return None
    return f"{top} in {folder} has the name of {places[0] if places else 'a module of Python'}: rename it"


def _modules_in(folder: Path) -> list[str]:
    return [module.name for module in pkgutil.iter_modules([str(folder)]) if module.name.isidentifier()]


def _not_found(target: Target) -> BadTarget:
    hint = nearest(target.module, _modules_in(target.folder))
    if target.module.endswith(".py"):
        hint = '; leave out the ".py"'
    return BadTarget(f"there is no module {target.module!r} in {target.folder} or in {sys.prefix}{hint}")
