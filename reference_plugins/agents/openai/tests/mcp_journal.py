"""What the MCP servers of the tests have done."""

import json
import subprocess
import sys
from pathlib import Path


class Journal:
    def __init__(self, folder):
        self.path = folder / "journal.jsonl"
        self.path.touch()

    def command(self, script):
        return (sys.executable, str(Path(__file__).with_name(script)), str(self.path))

    def entries(self):
        return [json.loads(line) for line in self.path.read_text().split("\n")[:-1]]

    def tools(self):
        return [entry["tool"] for entry in self.entries()]


def is_running(pid):
    """A zombie is not, and an orphan stays one where process 1 reaps nothing."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return sys.platform != "linux" and not subprocess.run(["kill", "-0", str(pid)]).returncode
