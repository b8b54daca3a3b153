"""What a scaffolded package builds works beside someone else's router, without the author's files."""

import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from outside import Shell, assert_ours_are_from
from plain_pip import activated

from channel_sdk import __version__

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def built(tmp_path_factory, environment, clone):
    """A folder with the wheel, the sdist and the README. The package and its clone are gone."""
    home, shared = tmp_path_factory.mktemp("author"), tmp_path_factory.mktemp("shared")
    shutil.copytree(clone, home / "clone", ignore=shutil.ignore_patterns(".*", "tests"))
    shell = Shell(home, environment).with_path(Path(sys.executable).parent)
    shell.run("channel-router new layer sesame --sdk clone")
    shell.cd("sesame").run("uv build --out-dir", shared)
    shutil.copy(home / "sesame/README.md", shared)
    shutil.rmtree(home)
    return shared


def test_the_metadata_names_the_sdk_by_version_and_no_place(built, tmp_path_factory):
    [wheel], [sdist] = built.glob("*.whl"), built.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        texts = [archive.extractfile("sesame_layer-0.1.0/PKG-INFO").read().decode()]
    texts.append(zipfile.Path(wheel, "sesame_layer-0.1.0.dist-info/METADATA").read_text("utf-8"))
    for text in texts:
        assert re.findall(r"Requires-Dist: ((?:channel|router).*)", text) == [f"channel-sdk>={__version__}"]
        assert "://" not in text
        assert str(tmp_path_factory.getbasetemp()) not in text


def test_pip_adds_the_wheel_to_a_router_and_never_asks_an_index(
    built, shell, wheels, others_wheels, tmp_path
):
    shell = activated(shell, tmp_path / "venv", "old", others_wheels).cd(built)
    command = shell.readme_block(".whl")
    # pip names each index that it would ask, here a folder.
    index = f"unset PIP_NO_INDEX; export PIP_INDEX_URL={tmp_path.as_uri()}\n"
    refusal = shell.run(f"{index}! {command.strip()} 2>&1")
    assert "No matching distribution found for channel-sdk" in refusal
    assert "Looking in indexes" not in refusal

    ours = "{channel_sdk,router_core,channel_router,channel_router_{%s}}-*.whl"
    layers = "rate_limit,sanitizer,guardian,roles,confirm,redact,tool_rules"
    defaults = f"{layers},console,echo,openai,python,jsonl"
    shell.cd(wheels).run(f"uv pip install -q --python {tmp_path / 'venv'} {ours % defaults}")
    shell.run(command)
    assert "sesame" in shell.run("channel-router plugins").split()
    assert_ours_are_from(wheels, tmp_path / "venv")


@pytest.mark.parametrize("pattern", ["*.whl", "*.tar.gz"])
def test_uv_adds_it_to_a_router(pattern, built, shell, clone, tmp_path):
    shell.cd(clone).run("uv tool install . --with", *built.glob(pattern))
    assert "sesame" in shell.with_path(tmp_path / "bin").run("channel-router plugins").split()
    assert_ours_are_from(clone, tmp_path / "tools/channel-router")
