"""What `channel-router new` writes and refuses. tests/packaging installs and runs what it writes."""

import errno
import json
import re
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from channel_router.cli import main

CHECKOUT = Path(__file__).parents[2].resolve()
REPOSITORY = "https://git.example.org/router.git"
GIT = f"git+{REPOSITORY}"
SSH = "ssh://git@git.example.org/router.git"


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
    """The source of every requirement of the package that has one of our names. Each must have one."""
    project = tomllib.loads(Path(name, "pyproject.toml").read_text())
    requirements = [*project["project"]["dependencies"], *project["dependency-groups"]["dev"]]
    names = [each.partition(">=")[0] for each in requirements if each.startswith(("channel-", "router-"))]
    sources = {each: project["tool"]["uv"]["sources"][each] for each in names}
    assert all(source.pop("group") == "dev" for source in sources.values())
    assert set(sources) <= set(project["dependency-groups"]["dev"])
    return sources


def for_pip(name="acme"):
    """The URL that the README's pip command gives for each name."""
    [file] = re.findall(r"```sh\npip install \. -r (\S+)\n```", Path(name, "README.md").read_text())
    return dict(line.split(" @ ") for line in Path(name, file).read_text().splitlines() if line[0] != "#")


@pytest.mark.parametrize("kind", ["channel", "layer", "agent", "observer"])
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
    assert all(kind in message for kind in ("channel", "layer", "agent", "observer"))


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
    router = {"git": REPOSITORY, "rev": "v1"}
    assert ours() == {"channel-sdk": router | {"subdirectory": "channel_sdk"}, "channel-router": router}


def test_the_pip_command_names_every_sibling_by_url():
    assert main(["new", "layer", "acme"]) == 0
    named = for_pip()
    assert {"channel-router", "channel-sdk"} < set(named)
    for name, url in named.items():
        assert url.startswith(CHECKOUT.as_uri())
        always = [line for line in metadata.requires(name) if "extra ==" not in line]
        assert set(re.findall(r"^(?:channel|router)-[\w-]+", "\n".join(always), re.MULTILINE)) <= set(named)


@pytest.mark.parametrize("given", [str(CHECKOUT), str(CHECKOUT / "channel_sdk"), CHECKOUT.as_uri()])
def test_a_given_clone_supplies_the_sdk_and_the_router(given):
    assert main(["new", "layer", "acme", "--sdk", given]) == 0
    assert ours() == {
        "channel-sdk": {"path": str(CHECKOUT / "channel_sdk"), "editable": True},
        "channel-router": {"path": str(CHECKOUT), "editable": True},
    }
    assert for_pip()["channel-sdk"] == (CHECKOUT / "channel_sdk").as_uri()


@pytest.mark.parametrize(
    ("given", "root", "router"),
    [
        (GIT, GIT, {"git": REPOSITORY}),
        (REPOSITORY, GIT, {"git": REPOSITORY}),
        (f"{GIT}@v1#subdirectory=channel_sdk", f"{GIT}@v1", {"git": REPOSITORY, "rev": "v1"}),
        (SSH, f"git+{SSH}", {"git": SSH}),
        (f"{SSH}@fix/x", f"git+{SSH}@fix/x", {"git": SSH, "rev": "fix/x"}),
    ],
)
def test_a_given_git_url_supplies_the_sdk_and_the_router(given, root, router):
    assert main(["new", "layer", "acme", "--sdk", given]) == 0
    assert ours() == {"channel-sdk": router | {"subdirectory": "channel_sdk"}, "channel-router": router}
    assert for_pip() == {"channel-sdk": f"{root}#subdirectory=channel_sdk"}


def test_a_remote_wheel_supplies_the_sdk():
    url = "https://files.example.org/channel_sdk-0.2.0-py3-none-any.whl"
    assert main(["new", "layer", "acme", "--sdk", url]) == 0
    assert (ours(), for_pip()) == ({"channel-sdk": {"url": url}}, {"channel-sdk": url})


def test_a_router_with_a_wheel_missing_is_left_out(tmp_path):
    (wheels := tmp_path / 'my "wheels" é 🛞').mkdir()
    for name in ("channel_sdk", "channel_router", "router_core"):
        (wheels / f"{name}-0.1.0-py3-none-any.whl").touch()
    sdk = wheels / "channel_sdk-0.1.0-py3-none-any.whl"
    assert main(["new", "layer", "acme", "--sdk", str(sdk)]) == 0
    assert (ours(), for_pip()) == ({"channel-sdk": {"path": str(sdk)}}, {"channel-sdk": sdk.as_uri()})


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
