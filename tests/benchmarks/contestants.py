"""The environments of the released commit and of the peers, below `.servers`, and running a script in one."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
SERVERS = HERE.parents[1] / ".servers"
RELEASED = "2e60af4"


def python_with(name, requirements):
    folder = SERVERS / name
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python", sys.executable, folder], check=True)
    install = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", folder, *requirements]
    subprocess.run(install, check=True, cwd=folder)
    return folder / "bin" / "python"


def released_python():
    """It runs on this Python, with the libraries of its own lock file."""
    folder = SERVERS / f"released-{RELEASED}"
    archive = subprocess.run(["git", "archive", RELEASED], cwd=SERVERS.parent, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"this benchmark needs a clone that has the commit {RELEASED}: git fetch --unshallow")
    if not (folder / "uv.lock").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    sync = ["uv", "sync", "-q", "--frozen", "--no-dev", "--no-editable", "--compile-bytecode"]
    own = {"UV_PROJECT_ENVIRONMENT": str(folder / ".venv"), "VIRTUAL_ENV": str(folder / ".venv")}
    subprocess.run([*sync, "--python", sys.executable], check=True, cwd=folder, env=os.environ | own)
    return folder / ".venv" / "bin" / "python"


def launch(command, home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, **pipes, text=True, cwd=home, env=os.environ | {"HOME": home})


def drive(name, python):
    """Return the `rate`, `ms` and `mib` of one pass of `peers/race.py`."""
    with tempfile.TemporaryDirectory() as home:
        began = time.perf_counter()
        with launch([python, HERE / "peers" / f"drive_{name}.py"], home) as process:
            figures = (json.loads(line) for line in process.stdout if line.startswith("{"))  # some log there
            first = next(figures) | {"ms": (time.perf_counter() - began) * 1000}
            return first | next(figures)
