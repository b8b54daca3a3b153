"""A fake of the two uv commands that the tutorials use, on the environment of the tests.

It installs nothing. tests/packaging follows the same tutorials with the real uv.
"""

import importlib.metadata
import os
import sys
import tomllib
from pathlib import Path

match sys.argv[1:]:
    case ["add", package] | ["add", "--dev", package]:
        importlib.metadata.distribution(package)
    case ["run", *command]:
        project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
        [(group, entries)] = project["entry-points"].items()
        [(name, module)] = entries.items()
        installed = Path("src", f"{module}-1.dist-info").resolve()
        installed.mkdir(exist_ok=True)
        (installed / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1\n")
        (installed / "entry_points.txt").write_text(f"[{group}]\n{name} = {module}\n")
        os.execvpe(command[0], command, os.environ | {"PYTHONPATH": str(installed.parent)})
    case other:
        sys.exit(f"the fake uv does not know {other}")
