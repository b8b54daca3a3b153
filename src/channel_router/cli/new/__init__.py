"""`new`: a plugin package, written from the files in `cli/templates`."""

import json
import re
import shutil
from importlib import resources
from pathlib import Path
from string import Template
from typing import Literal

from channel_router.cli.new.origins import (
    SDK,
    given_origin,
    recorded_origin,
    router_for_pip,
    router_for_uv,
    uv_source,
)
from channel_router.cli.new.repack import repack
from channel_sdk import UsageError, __version__
from channel_sdk.hosting import Kind, installed_plugins

#: Characters. A name becomes part of file names, a module's and a class's.
MAX_NAME_LENGTH = 40


def new(
    kind: Literal["channel", "layer", "agent", "observer"], name: str, /, *, sdk: str | None = None
) -> None:
    """Write a working plugin package into ./NAME, with its tests and a router.toml to try it on.

    Its README has the commands that test, install and share it.

    Parameters
    ----------
    kind
        What the plugin is.
    name
        The name that a configuration will use: lower-case letters and digits, joined by - or _.
    sdk
        Where the package gets channel-sdk: a clone, a wheel or a git URL. Default: where this command came
        from.
    """
    _check_name(name)
    folder = Path(name)
    if folder.exists() or folder.is_symlink():
        raise UsageError(f"./{name} exists already: choose another name, or move it away")
    _check_unused(kind, name)
    origin = recorded_origin(SDK) if sdk is None else given_origin(sdk)
    wheels: dict[str, bytes] = {}
    if origin is None and (wheel := repack(SDK)):
        file_name, content = wheel
        wheels[f"wheels/{file_name}"] = content
        origin = (folder / "wheels" / file_name).resolve().as_uri()
    if origin is None:
        raise UsageError(
            f"cannot tell where {SDK} was installed from, or it is no longer there: "
            "name a clone, a wheel or a git URL with --sdk PATH_OR_URL"
        )
    _write(folder, _render(kind, name, origin), wheels)
    print(f"Wrote the {kind} {name!r} into ./{name}. Next:\n\n  cd {name}\n  uv run pytest\n  uv run mypy")


def _check_name(name: str) -> None:
    if stray := re.search(r"[^a-z0-9_-]", name):
        fault = f"it has {stray[0]!r}, and only a to z, digits, - and _ are allowed"
    elif not name[:1].isalpha():
        fault = "it must start with a letter"
    elif re.search(r"[-_]([-_]|$)", name):
        fault = "a letter or digit must follow each - or _"
    elif len(name) > MAX_NAME_LENGTH:
        fault = f"it is longer than {MAX_NAME_LENGTH} characters"
    else:
        return
    raise UsageError(f"{name!r} cannot be a plugin's name: {fault}")


def _check_unused(kind: Kind, name: str) -> None:
    if any(entry.name == name for entry in installed_plugins()[kind]):
        raise UsageError(f"the {kind} {name!r} is installed already, and two cannot share a name")


def _render(kind: Kind, name: str, origin: str) -> dict[str, str]:
    """Return the text of each file, by its path in the package."""
    # With the kind in it, the module can be neither a keyword nor one of the standard library's.
    words = [*re.split("[-_]", re.sub(f"[-_]{kind}$", "", name)), kind]
    module, for_pip, for_uv = "_".join(words), router_for_pip(origin), router_for_uv(origin)
    fields = {
        "kind": kind,
        "name": name,
        "module": module,
        "distribution": "-".join(words),
        "Class": "".join(word.capitalize() for word in words),
        "sdk_version": __version__,
        "router_toml": "".join(f"    {json.dumps(each)},\n" for each in (SDK, *for_uv)),
        "sources": "\n".join(_source_line(*each) for each in {SDK: origin, **for_uv}.items()),
        "for_pip": "\n".join(f"{each} @ {url}" for each, url in {SDK: origin, **for_pip}.items()),
        "uv_run": "uv run " if for_uv else "",
    }

    def fill(template: str) -> str:
        source = resources.files("channel_router.cli") / f"templates/{template}.tmpl"
        return Template(source.read_text("utf-8")).substitute(fields)

    install = "install-with-router.md" if for_pip else "install-beside-router.md"
    return {
        "pyproject.toml": fill("pyproject.toml"),
        "tox.ini": fill("tox.ini"),
        ".gitignore": fill("gitignore"),
        # The README goes into the wheel, so it names no place on this machine.
        "README.md": "\n".join(map(fill, [f"{kind}/README.md", "develop.md", install, "share.md"])),
        "local-requirements.txt": fill("local-requirements.txt"),
        "router.toml": fill(f"{kind}/router.toml"),
        f"src/{module}/__init__.py": fill(f"{kind}/plugin.py"),
        f"src/{module}/py.typed": "",
        f"tests/test_{module}.py": fill(f"{kind}/test.py"),
    }


def _source_line(name: str, url: str) -> str:
    # Outside the group, it would conflict with the router's own source in `uv tool install --with FOLDER`.
    source = uv_source(url) | {"group": "dev"}
    # JSON would escape an emoji as two surrogates, which TOML refuses.
    pairs = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in source.items()]
    return f"{name} = {{ {', '.join(pairs)} }}"


def _write(folder: Path, texts: dict[str, str], wheels: dict[str, bytes]) -> None:
    """Write all of the package, or none."""
    try:
        folder.mkdir()
        try:
            for path in [*texts, *wheels]:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
            for path, text in texts.items():
                (folder / path).write_text(text, "utf-8")
            for path, content in wheels.items():
                (folder / path).write_bytes(content)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    except OSError as error:
        raise UsageError(f"./{folder} cannot be written: {error.strerror}") from None
