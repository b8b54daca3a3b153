"""The vendors' agents: their configurations from the README, turned to a fake model, and their tools."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path

import attrs
import pytest
from real_acp_model import FakeModel

from router_core.testing import Harness

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / ".servers/agents/node_modules/.bin"
README = (ROOT / "reference_plugins/agents/acp/README.md").read_text("utf-8")
UNSHARE = ["unshare", "--net", "--map-root-user"]


@attrs.frozen
class Vendor:
    name: str
    is_in_ci: bool
    #: The model's calls that run a command and that write a file, and the names that the rules see.
    run: Callable[[str], tuple[str, dict]]
    write: Callable[[str, str], tuple[str, dict]]
    names: tuple[str, str] = ("execute", "edit")
    #: What turns it to the model at `$URL`, and keeps it from calling home. The files go under HOME.
    env: dict[str, str] = attrs.Factory(dict)
    files: dict[str, str] = attrs.Factory(dict)


def _patch(path, text):
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch"
    return "exec_command", {"cmd": f"apply_patch <<'END'\n{patch}\nEND"}


# With `requires_openai_auth`, Codex opens no conversation until the plugin has logged it in.
_CODEX_SETTINGS = """
model = "m"
model_provider = "fake"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
model_providers.fake = { name = "fake", base_url = "$URL/v1", requires_openai_auth = true }
"""
_GEMINI_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
_ESCALATED = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
_OPENCODE_OFF = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
_CLAUDE_OFF = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")

VENDORS = [
    Vendor(
        "codex",
        is_in_ci=True,
        run=lambda command: ("exec_command", {"cmd": command} | _ESCALATED),
        write=_patch,
        files={".codex/config.toml": _CODEX_SETTINGS},
    ),
    Vendor(
        "gemini",
        is_in_ci=True,
        run=lambda command: ("run_shell_command", {"command": command}),
        write=lambda path, text: ("write_file", {"file_path": path, "content": text}),
        env={"GOOGLE_GEMINI_BASE_URL": "$URL"},
        files={".gemini/settings.json": json.dumps(_GEMINI_SETTINGS)},
    ),
    Vendor(
        "claude",
        is_in_ci=False,
        run=lambda command: ("Bash", {"command": command}),
        write=lambda path, text: ("Write", {"file_path": path, "content": text}),
        names=("Bash", "Write"),
        env={"ANTHROPIC_BASE_URL": "$URL"} | dict.fromkeys(_CLAUDE_OFF, "1"),
    ),
    Vendor(
        "opencode",
        is_in_ci=False,
        run=lambda command: ("bash", {"command": command, "description": "Makes a file"}),
        write=lambda path, text: ("write", {"filePath": path, "content": text}),
        env={f"OPENCODE_DISABLE_{what}": "1" for what in _OPENCODE_OFF} | {"npm_config_offline": "true"},
    ),
]


def _configuration(vendor, project, home, url):
    """Return the README's settings for the agent, and for its rules."""
    [text] = [b for b in re.findall(r"```toml\n(.*?)```", README, re.S) if f"[agents.{vendor.name}]" in b]
    node = Path(shutil.which("node") or "/usr/bin/node").parent
    for shown, own in {
        "/usr/local/bin": f"{PROGRAMS}:{node}",
        "/srv/project": str(project),
        "/srv/agent-home": str(home),
        "http://127.0.0.1:8080": url,
    }.items():
        text = text.replace(shown, own)
    document = tomllib.loads(re.sub(r"\$\{\w+\}", "key-for-the-fake-model", text))
    settings = document["agents"][vendor.name]
    settings["env"] |= {name: value.replace("$URL", url) for name, value in vendor.env.items()}
    for name, content in vendor.files.items():
        (home / name).parent.mkdir()
        (home / name).write_text(content.replace("$URL", url))
    return settings, document["layers"]["tool-rules"]


def _require(vendor, program):
    if not ((PROGRAMS / program).exists() and shutil.which("node")):
        must = vendor.is_in_ci and os.environ.get("CI")
        (pytest.fail if must else pytest.skip)(f"{program} is not installed in .servers/agents")


def _can_unshare():
    return shutil.which("unshare") and subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


@asynccontextmanager
async def chatting(vendor, project, home):
    """Give a running router with that agent, and the model behind it."""
    with (
        closing(FakeModel()) as model,
        tempfile.TemporaryDirectory() as short_path,  # pytest's own can be too long for a socket
        socket.create_server(f"{short_path}/s", family=socket.AF_UNIX) as handover,
    ):
        listener = socket.create_server(("127.0.0.1", 0))
        model.serve(listener)
        port = listener.getsockname()[1]
        settings, rules = _configuration(vendor, project, home, f"http://127.0.0.1:{port}")
        _require(vendor, settings["command"][0])
        if is_offline := _can_unshare():
            script = str(Path(__file__).with_name("real_acp_offline.py"))
            settings["command"][:0] = [*UNSHARE, sys.executable, script, handover.getsockname(), str(port)]
        chat = Harness(permission_gate="confirm")
        chat.router.add_layer("tool-rules", "tool-rules", rules)
        chat.router.set_tool_policy("tool-rules")
        chat.router.set_agent(settings.pop("use"), settings)
        async with chat:
            if is_offline:
                handover.settimeout(30)
                with handover.accept()[0] as connection:
                    model.serve(socket.socket(fileno=socket.recv_fds(connection, 1, 1)[1][0]))
            yield chat, model
