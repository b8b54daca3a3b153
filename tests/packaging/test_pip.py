"""Plain pip installs from a folder and from a git URL. With no index, a look-up of our names would fail."""

import shutil
import zipfile
from importlib import metadata

import pytest
from outside import assert_ours_are_from, origins
from plain_pip import PIPS, activated

pytestmark = pytest.mark.timeout(900)


def assert_the_command_works(shell):
    assert shell.run("channel-router --version").strip() == metadata.version("channel-router")
    assert "irc" in shell.run("channel-router plugins").split()
    (shell.folder / "said.jsonl").write_text('{"chat_id": "1", "sender_id": "mara", "content": "hello"}\n')
    assert '"triggered"' in shell.run("channel-router replay said.jsonl --json")


def assert_a_new_layer_works(shell):
    shell.run("channel-router new layer sesame")
    package = shell.cd("sesame")
    assert " passed" in package.run("uv run pytest")
    package.run(package.readme_block("pip install ."))
    assert "sesame" in shell.run("channel-router plugins").split()


@pytest.mark.parametrize("pip", PIPS)
def test_from_a_folder_that_is_then_deleted(pip, shell, clone, others_wheels, tmp_path):
    folder = shutil.copytree(clone, tmp_path / "my clone")
    shell = activated(shell, tmp_path / "venv", pip, others_wheels)
    shell.cd(folder).run('pip install ".[irc]"')
    assert_ours_are_from(folder, tmp_path / "venv")

    shutil.rmtree(folder)
    assert_the_command_works(shell)
    assert_a_new_layer_works(shell)
    assert origins(shell.folder / "sesame/.venv")["channel-sdk"].startswith(shell.folder.as_uri())


@pytest.mark.parametrize("pip", PIPS)
def test_from_a_git_url_twice(pip, shell, clone, others_wheels, tmp_path):
    """pip keeps the wheel that it built of a commit, and deletes the checkout."""
    commit = shell.cd(clone).run("git rev-parse HEAD").strip()
    router = f"channel-router[irc] @ git+file://localhost{clone}@{commit}"
    activated(shell, tmp_path / "first", pip, others_wheels).run("pip install", router)
    assert_ours_are_from(clone, tmp_path / "first")

    shell = activated(shell, tmp_path / "second", pip, others_wheels)
    assert "Using cached channel_router-" in shell.run("pip install", router)
    assert_ours_are_from(clone, tmp_path / "second")
    assert_the_command_works(shell)
    assert_a_new_layer_works(shell)
    assert_ours_are_from(clone, shell.folder / "sesame/.venv")


def test_a_pip_that_uv_started_from_an_unnamed_git_url(shell, clone, others_wheels, tmp_path):
    """It inherits uv's variables, and clones into a folder of another name."""
    shell = activated(shell, tmp_path / "venv", "old", others_wheels)
    shell.run("uv run --no-project", tmp_path / "venv/bin/pip", "install", f"git+{clone.as_uri()}")
    assert_ours_are_from(clone, tmp_path / "venv")


@pytest.mark.parametrize(
    ("remote", "source"),
    [
        ("ssh://git@git.example.org/router.git", "git+ssh://git@git.example.org/router.git@"),
        ("https://hunter2@git.example.org/router.git", "file://"),
    ],
)
def test_a_token_in_the_url_is_not_installed(remote, source, shell, clone, others_wheels, tmp_path):
    """The folder has the name of one of pip's checkouts. The remote is only read, never reached."""
    shell = activated(shell, tmp_path / "venv", "old", others_wheels)
    checkout = shell.cd(shutil.copytree(clone, tmp_path / "pip-req-build-x"))
    checkout.run("git remote add origin", remote)
    checkout.run("pip wheel --no-deps .")
    [wheel] = checkout.folder.glob("*.whl")
    [info] = [each for each in zipfile.Path(wheel).iterdir() if each.name.endswith(".dist-info")]
    text = (info / "METADATA").read_text("utf-8")
    assert f"Requires-Dist: channel-sdk @ {source}" in text
    assert "hunter2" not in text
