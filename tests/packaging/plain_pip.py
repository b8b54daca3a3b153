"""pip in a new virtual environment, with no index and only other people's wheels."""

import sys

import attrs

#: The pip of many a Python 3.11, and the newest.
PIPS = {"old": "pip==23.2.1", "new": "pip"}


def download_wheels(shell, clone, folder):
    """Fetch all that building and installing `.[irc]` takes from an index."""
    shell.cd(clone).run(
        "uv export -q --frozen --no-default-groups --extra irc --no-emit-workspace --no-hashes -o",
        needed := folder / "requirements.txt",
    )
    shell.run("uv tool run pip download -q hatchling uv_build -r", needed, "-d", folder)
    assert [
        wheel.name for wheel in folder.glob("*.whl") if wheel.name.startswith(("channel", "router"))
    ] == []
    return folder


def activated(shell, venv, pip, wheels):
    """Make the environment, and return a shell in which it is active."""
    shell.share_bytecode(venv, pip)
    shell.run("uv venv -q --no-project --python", sys.executable, venv)
    shell.run("uv pip install -q --python", venv, PIPS[pip])
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels.as_uri(), "PIP_COMPILE": "0"}
    own_cache = {"PIP_CACHE_DIR": str(venv.parent / "pip-cache")}
    return attrs.evolve(shell, environment=shell.environment | offline | own_cache).with_path(venv / "bin")
