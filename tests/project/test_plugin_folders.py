"""A folder in reference_plugins cannot be left out of the tests, the workspace or the extras."""

import runpy
import sys
import tomllib
from importlib.metadata import requires
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from manual import PLUGINS, ROOT

FOLDERS = sorted(
    {ROOT.joinpath(*path.relative_to(ROOT).parts[:3]) for path in ROOT.glob("reference_plugins/*/*/**/*.py")}
)
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))

pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


@pytest.fixture
def toxfile(monkeypatch):
    """The hooks of toxfile.py, with stand-ins for tox's classes: a test environment has no tox."""
    stand_in = Mock(impl=lambda hook: hook, MemoryLoader=dict, Command=list)
    configuration = ("config.loader.memory", "config.sets", "config.types")
    for module in (*configuration, "plugin", "session.state", "tox_env.api"):
        monkeypatch.setitem(sys.modules, f"tox.{module}", stand_in)
    return SimpleNamespace(**runpy.run_path(str(ROOT / "toxfile.py")))


def test_its_tests_are_in_the_default_run(folder):
    patterns = PROJECT["tool"]["pytest"]["ini_options"]["testpaths"]
    assert folder / "tests" in [path for pattern in patterns for path in ROOT.glob(pattern)]


def test_ci_runs_its_tests_alone(folder, toxfile):
    commands = []
    for name in toxfile.tox_extend_envs():
        environment = SimpleNamespace(name=name, loaders=[])
        toxfile.tox_add_env_config(environment, Mock(**{"conf.pos_args.return_value": None}))
        if "ci" in environment.loaders[0]["labels"]:
            commands += environment.loaders[0]["commands"]
    assert ["pytest", *toxfile.CHEAP_SETUP, f"{folder.relative_to(ROOT)}/tests"] in commands
    assert list(folder.glob("tests/test_*.py"))


def test_it_is_a_source_of_the_workspace(folder):
    distribution = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]["name"]
    assert distribution == f"channel-router-{folder.name}"
    assert PROJECT["tool"]["uv"]["sources"].get(distribution) == {"workspace": True}


def test_it_is_installed_by_default_or_by_its_extra_and_all(folder):
    distribution, required = f"channel-router-{folder.name}", set(requires("channel-router"))
    by_extras = {f"{distribution}; extra == '{extra}'" for extra in (folder.name, "all")}
    assert distribution in required or by_extras <= required


def test_its_entry_point_has_its_name(folder):
    assert (folder.parent.name.removesuffix("s"), folder.name) in PLUGINS
