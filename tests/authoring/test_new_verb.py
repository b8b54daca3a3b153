"""What `channel-router new` writes and refuses. tests/packaging installs and runs what it writes."""

import errno
import json
import re
import shlex
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from channel_router.cli import main

CHECKOUT = Path(__file__).parents[2].resolve()
GIT = "git+https://git.example.org/router.git"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def refusal(folder, capsys):
    def refuse(*arguments):
        before = sorted(folder.rglob("*"))
        assert main(["new", *arguments]) == 2
        assert sorted(folder.rglob("*")) == before
        printed = capsys.readouterr()
        assert printed.out == ""
        return printed.err

    return refuse


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """Put an installer's record of the SDK ahead of the real one."""

    def record(direct_url):
        (installed := tmp_path / "site" / "channel_sdk-0.1.0.dist-info").mkdir(parents=True)
        (installed / "METADATA").write_text("Name: channel-sdk\nVersion: 0.1.0\n")
        if direct_url:
            (installed / "direct_url.json").write_text(json.dumps(direct_url))
        monkeypatch.syspath_prepend(installed.parent)

    return record


def ours(name="acme"):
    """Every requirement of the package that has one of our names."""
    project = tomllib.loads(Path(name, "pyproject.toml").read_text())
    requirements = [*project["project"]["dependencies"], *project["dependency-groups"]["dev"]]
    return [each for each in requirements if each.startswith(("channel-", "router-"))]


def pip_command(name="acme"):
    [command] = re.findall(r"```sh\n(pip .*?)```", Path(name, "README.md").read_text(), re.DOTALL)
    return shlex.split(command.replace("\\\n", ""))


@pytest.mark.parametrize("kind", ["channel", "layer", "agent"])
@pytest.mark.parametrize("name", ["acme", "class", "json", "my-2nd_try", "a" * 40])
def test_a_package_is_well_formed_under_any_good_name(kind, name):
    assert main(["new", kind, name]) == 0
    project = tomllib.loads(Path(name, "pyproject.toml").read_text())["project"]
    module = project["entry-points"][f"channel_sdk.{kind}s"][name]
    assert module == project["name"].replace("-", "_")
    for path in (f"src/{module}/__init__.py", f"tests/test_{module}.py"):
        compile(Path(name, path).read_text(), path, "exec")
    assert all(Path(name, path).is_file() for path in ("README.md", "tox.ini", f"src/{module}/py.typed"))
    assert main(["new", kind, name]) == 2


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("Acme", "it has 'A'"),
        ("my plugin", "it has ' '"),
        ("../acme", "it has '.'"),
        ("a/b", "it has '/'"),
        ("café", "it has 'é'"),
        ("a\x1b[2J", "it has '\\x1b'"),
        ("", "must start with a letter"),
        ("2fa", "must start with a letter"),
        ("acme-", "must follow each - or _"),
        ("a__b", "must follow each - or _"),
        ("a" * 41, "longer than 40"),
    ],
)
def test_a_bad_name_is_refused_with_its_fault(name, fault, refusal):
    assert fault in refusal("layer", name)


def test_an_unknown_kind_is_refused_with_the_choices(refusal):
    message = refusal("adapter", "acme")
    assert all(kind in message for kind in ("channel", "layer", "agent"))


def test_the_name_of_an_installed_plugin_is_refused(refusal):
    assert "'irc' is installed already" in refusal("channel", "irc")


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch, lambda path: path.symlink_to("nowhere")])
def test_nothing_is_overwritten(make, refusal):
    make(Path("acme"))
    assert "./acme exists already" in refusal("layer", "acme")


def test_a_failed_write_leaves_no_half_package(refusal, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    assert "No space left" in refusal("layer", "acme")


@pytest.mark.parametrize("direct_url", [None, {"url": "file:///gone/channel_sdk", "dir_info": {}}])
def test_without_an_origin_it_asks_for_one(direct_url, recorded, refusal):
    recorded(direct_url)
    assert "--sdk PATH_OR_URL" in refusal("layer", "acme")
    assert main(["new", "layer", "acme", "--sdk", str(CHECKOUT)]) == 0


def test_a_recorded_git_origin_keeps_its_revision(recorded):
    vcs = {"vcs": "git", "commit_id": "0" * 40, "requested_revision": "v1"}
    recorded({"url": GIT.removeprefix("git+"), "vcs_info": vcs, "subdirectory": "channel_sdk"})
    assert main(["new", "layer", "acme"]) == 0
    assert ours() == [f"channel-sdk @ {GIT}@v1#subdirectory=channel_sdk", f"channel-router @ {GIT}@v1"]


def test_the_pip_command_names_every_sibling_by_url():
    assert main(["new", "layer", "acme"]) == 0
    assert pip_command()[:3] == ["pip", "install", "."]
    named = dict(requirement.split(" @ ") for requirement in pip_command()[3:])
    assert {"channel-router", "channel-sdk"} < set(named)
    for name, url in named.items():
        assert url.startswith(CHECKOUT.as_uri())
        always = [line for line in metadata.requires(name) if "extra ==" not in line]
        assert set(re.findall(r"^(?:channel|router)-[\w-]+", "\n".join(always), re.MULTILINE)) <= set(named)


@pytest.mark.parametrize(
    ("given", "root"),
    [
        (str(CHECKOUT), CHECKOUT.as_uri()),
        (str(CHECKOUT / "channel_sdk"), CHECKOUT.as_uri()),
        (CHECKOUT.as_uri(), CHECKOUT.as_uri()),
        (GIT, GIT),
        (GIT.removeprefix("git+"), GIT),
        (f"{GIT}@v1#subdirectory=channel_sdk", f"{GIT}@v1"),
        ("ssh://git@git.example.org/router.git", "git+ssh://git@git.example.org/router.git"),
    ],
)
def test_a_given_origin_supplies_the_sdk_and_the_router(given, root):
    assert main(["new", "layer", "acme", "--sdk", given]) == 0
    sdk = f"{root}#subdirectory=channel_sdk" if root.startswith("git+") else f"{root}/channel_sdk"
    assert ours() == [f"channel-sdk @ {sdk}", f"channel-router @ {root}"]
    assert f"channel-sdk @ {sdk}" in pip_command()


def test_a_router_with_a_wheel_missing_is_left_out(tmp_path):
    (wheels := tmp_path / 'my "wheels" é').mkdir()
    for name in ("channel_sdk", "channel_router", "router_core"):
        (wheels / f"{name}-0.1.0-py3-none-any.whl").touch()
    sdk = wheels / "channel_sdk-0.1.0-py3-none-any.whl"
    assert main(["new", "layer", "acme", "--sdk", str(sdk)]) == 0
    assert ours() == pip_command()[3:] == [f"channel-sdk @ {sdk.as_uri()}"]


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ("channel-sdk", "is not a clone"),
        ("~nobody-at-all/clone", "is not a clone"),
        (str(CHECKOUT / "router_core"), "is not a clone"),
        ("git@git.example.org:router.git", "ssh://git@HOST/PATH"),
        ("https://git.example.org/my router", "percent-encode"),
        ("https://mara:hunter2@git.example.org/router", "credentials"),
        ("git+https://hunter2@git.example.org/router", "credentials"),
    ],
)
def test_a_bad_origin_is_refused(given, fault, refusal):
    message = refusal("layer", "acme", "--sdk", given)
    assert fault in message
    assert "hunter2" not in message
