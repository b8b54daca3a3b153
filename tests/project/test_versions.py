"""All of our distributions have one version, wherever it is read."""

import subprocess
import tomllib
from importlib import import_module, metadata

import pytest
from manual import COMMAND, ROOT
from packaging.requirements import Requirement

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
SDK_USERS = [
    "router-core",
    *sorted(f"channel-router-{p.parent.name}" for p in ROOT.glob("reference_plugins/*/*/pyproject.toml")),
]


@pytest.mark.parametrize("distribution", ["channel-router", "channel-sdk", *SDK_USERS])
def test_the_metadata_and_the_package_have_the_projects_version(distribution):
    assert metadata.version(distribution) == VERSION
    assert import_module(distribution.replace("-", "_")).__version__ == VERSION


def test_the_command_prints_it():
    assert subprocess.check_output([COMMAND, "--version"], text=True) == f"{VERSION}\n"


@pytest.mark.parametrize("distribution", SDK_USERS)
def test_an_older_sdk_is_not_accepted(distribution):
    [sdk] = [each for each in map(Requirement, metadata.requires(distribution)) if each.name == "channel-sdk"]
    assert sdk.specifier == f">={VERSION}"
