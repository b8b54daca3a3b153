import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from outside import Shell
from plain_pip import download_wheels

CHECKOUT = Path(__file__).parents[2]
#: What the tests and the tutorials call their packages. One that is missing here is only slower.
SCAFFOLDED = ("acme", "sesame", "pager", "directory", "mask", "scan", "quota")
sys.path += [
    str(CHECKOUT / each)
    for each in (
        "reference_plugins/agents/openai/tests",
        "reference_plugins/channels/irc/tests",
        "tests/authoring",
        "tests/project",
    )
]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """Nothing in it leads back to the checkout, or to the environment of the tests."""
    if missing := [program for program in ("uv", "git") if not shutil.which(program)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"not installed: {', '.join(missing)}")
    ours = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "PYTHONPATH", "PYTEST_", "GIT_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    # Without bytecode, each command would compile its libraries again.
    return kept | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path_factory.mktemp("pyc"))}


@pytest.fixture(scope="session")
def clone(tmp_path_factory, environment):
    """A git repository of the working tree's files, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    listed = Shell(CHECKOUT, environment).run("git ls-files -z --cached --others --exclude-standard")
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    unconfigured = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    Shell(folder, environment | unconfigured).run(
        "git init -q && git add -A && git -c user.name=test -c user.email=test@example.test commit -qm Test"
    )
    # pip clones it for each of our distributions, and git would pack and inflate every file each time.
    Shell(folder, environment | unconfigured).run("git -c core.compression=0 repack -qadF --window=0")
    return folder


@pytest.fixture(scope="session")
def wheels(tmp_path_factory, environment, clone):
    folder = tmp_path_factory.mktemp("wheels")
    Shell(clone, environment).run("uv build --all-packages --wheel --out-dir", folder)
    return folder


@pytest.fixture(scope="session")
def others_wheels(tmp_path_factory, environment, clone):
    folder = tmp_path_factory.mktemp("others")
    return download_wheels(Shell(folder, environment), clone, folder)


@pytest.fixture(scope="session")
def impostors(tmp_path_factory, wheels):
    """An empty wheel under each of our names, whose version wins wherever an installer looks a name up."""
    folder = tmp_path_factory.mktemp("impostors")
    for name in (wheel.name.split("-")[0] for wheel in wheels.glob("*.whl")):
        with zipfile.ZipFile(folder / f"{name}-999-py3-none-any.whl", "w") as wheel:
            wheel.writestr(
                f"{name}-999.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 999\n"
            )
            wheel.writestr(f"{name}-999.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-999.dist-info/RECORD", "")
    return folder


@pytest.fixture
def shell(tmp_path, environment, impostors):
    """A user's shell, in an empty folder."""
    (tmp_path / "work").mkdir()
    settings = {
        "PIP_FIND_LINKS": f"{impostors.as_uri()} {environment.get('PIP_FIND_LINKS', '')}",
        "UV_FIND_LINKS": ",".join(filter(None, [str(impostors), environment.get("UV_FIND_LINKS")])),
        "UV_TOOL_DIR": str(tmp_path / "tools"),
        "UV_TOOL_BIN_DIR": str(tmp_path / "bin"),
        # Compiling every module of every library would take longer than all the rest.
        "PIP_COMPILE": "0",
    }
    shell = Shell(tmp_path / "work", environment | settings)
    for venv in [tmp_path / "tools/channel-router", *(shell.folder / name / ".venv" for name in SCAFFOLDED)]:
        shell.share_bytecode(venv, "uv")
    return shell
