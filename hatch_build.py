"""Writes the requirements of `channel-router`, most of which are our own distributions and on no index."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hatchling.metadata.plugin.interface import MetadataHookInterface

#: The folders into which pip clones a git URL, and which it deletes afterwards.
PIP_CHECKOUT = re.compile(r"/pip-(req-build-\w+|[a-z]+-\w+/channel-router_\w+)$")
#: Over HTTP, a token often stands in the user's place.
CREDENTIALS = re.compile(r"https?://[^/]*@|[^/]+//[^/@]*:[^/]*@")


class Requirements(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        root = Path(self.root)
        plugins = {
            path.parent.name: path.parent
            for path in sorted(root.glob("reference_plugins/*/*/pyproject.toml"))
        }
        urls = _folder_urls(root, [root / "channel_sdk", root / "router_core", *plugins.values()])

        def require(name: str, folder: Path) -> str:
            return name if _is_built_by_uv() else f"{name} @ {urls[folder]}"

        def listener(extra: str) -> list[str]:
            return [
                require(f"router-core[{extra}]", root / "router_core"),
                *self.config["listener-libraries"],
            ]

        # The SDK is named here too, or pip would look up the bare name that every plugin requires.
        dependencies = [
            require("channel-sdk", root / "channel_sdk"),
            require("router-core", root / "router_core"),
        ]
        dependencies += self.config["libraries"]
        extras = {"webhooks": listener("webhooks"), "metrics": listener("metrics")}
        for name, folder in plugins.items():
            plugin = require(f"channel-router-{name}", folder)
            if name in self.config["default-plugins"]:
                dependencies.append(plugin)
            else:
                extras[name] = [plugin, *listener("webhooks")] if _takes_webhooks(folder) else [plugin]
        extras["mcp"] = [require("channel-router-openai[mcp]", plugins["openai"])]
        extras["all"] = sorted({requirement for extra in extras.values() for requirement in extra})
        metadata["dependencies"], metadata["optional-dependencies"] = dependencies, extras


def _is_built_by_uv() -> bool:
    """uv finds bare names in the workspace, and the wheels of `uv build` must work without this folder.

    Any other installer would ask an index for them. A pip that `uv run` started inherits `UV`.
    """
    return "UV" in os.environ and "PIP_BUILD_TRACKER" not in os.environ


def _folder_urls(root: Path, folders: list[Path]) -> dict[Path, str]:
    """pip keeps the wheel of a commit but not its checkout, so that wheel must name the repository."""
    if PIP_CHECKOUT.search(root.as_posix()) and (root / ".git").exists():
        # pip 23 refuses a git URL that has no host.
        remote = _git(root, "config", "remote.origin.url").replace("file:///", "file://localhost/")
        # The URLs are installed with the metadata, which every user of the machine can read.
        if not CREDENTIALS.match(remote):
            commit = f"git+{quote(remote, safe='%/:@[]+')}@{_git(root, 'rev-parse', 'HEAD')}"
            return {each: f"{commit}#subdirectory={each.relative_to(root).as_posix()}" for each in folders}
    return {each: each.as_uri() for each in folders}


def _git(root: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=root, text=True).strip()


def _takes_webhooks(plugin: Path) -> bool:
    return any(b"def handle_webhook(" in source.read_bytes() for source in plugin.glob("src/**/*.py"))
