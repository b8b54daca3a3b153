"""Gives each folder in reference_plugins its tox environments, so that none can be forgotten.

It also lets the environments share their bytecode.
"""

from collections.abc import Iterator
from pathlib import Path

from tox.config.loader.memory import MemoryLoader
from tox.config.sets import EnvConfigSet
from tox.config.types import Command
from tox.plugin import impl
from tox.session.state import State
from tox.tox_env.api import ToxEnv

PYTHONS = ("py311", "py312", "py313")
ROOT = Path(__file__).parent
CHEAP_SETUP = ("-o", "pythonpath=.ci", "-p", "cheap_setup")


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
        commands=[Command(["pytest", *CHEAP_SETUP, f"{folder}/tests", *(state.conf.pos_args(None) or ())])],
    )
    env_conf.loaders.insert(0, settings)


@impl
def tox_before_run_commands(tox_env: ToxEnv) -> None:
    """uv links the same files into each environment, so one compilation can serve them all.

    Python compiles again wherever a source's time or size differs, as all of those in `lowest` would.
    """
    if tox_env.name == "lowest" or "PYTHONPYCACHEPREFIX" not in tox_env.environment_variables:
        return
    prefix = Path(tox_env.environment_variables["PYTHONPYCACHEPREFIX"])
    own = prefix.joinpath(*tox_env.env_dir.parts[1:], "lib")
    for folder in (shared := prefix / "shared", own.parent):
        folder.mkdir(parents=True, exist_ok=True)
    if not own.exists():
        own.symlink_to(shared)
