"""Gives each folder in reference_plugins its tox environments, so that none can be forgotten."""

from collections.abc import Iterator
from pathlib import Path

from tox.config.loader.memory import MemoryLoader
from tox.config.sets import EnvConfigSet
from tox.config.types import Command
from tox.plugin import impl
from tox.session.state import State

PYTHONS = ("py311", "py312", "py313")
ROOT = Path(__file__).parent


def plugin_environments(*pythons: str) -> dict[str, Path]:
    folders = [project.parent for project in sorted(ROOT.glob("reference_plugins/*/*/pyproject.toml"))]
    return {f"{python}-{folder.name}": folder.relative_to(ROOT) for python in pythons for folder in folders}


@impl
def tox_extend_envs() -> Iterator[str]:
    yield from plugin_environments(*PYTHONS)


@impl
def tox_add_env_config(env_conf: EnvConfigSet, state: State) -> None:
    if (folder := plugin_environments(*PYTHONS).get(env_conf.name)) is None:
        return
    kind, name = folder.parent.name.removesuffix("s"), folder.name
    sync = f"uv sync -q --locked --no-editable --no-default-groups --package channel-router-{name}".split()
    rebuild = ["--reinstall-package", "channel-sdk", "--reinstall-package", f"channel-router-{name}"]
    # It must load before its tests' packages are there, which could hide one that it fails to declare.
    load = ["python", "-c", f"from channel_sdk.hosting import load_plugin; load_plugin({kind!r}, {name!r})"]
    settings = MemoryLoader(
        description=f"{name} alone, as a wheel",
        # CI takes each on the newest Python, since `tests` has run it on the oldest.
        labels={"full", "ci"} if env_conf.name.startswith(PYTHONS[-1]) else {"full"},
        commands_pre=[Command([*sync, *rebuild]), Command(load), Command([*sync, "--group", "test"])],
        commands=[Command(["pytest", f"{folder}/tests", *(state.conf.pos_args(None) or ())])],
    )
    env_conf.loaders.insert(0, settings)
