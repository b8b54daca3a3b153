"""Derives the extras of `channel-router` from the folders in reference_plugins."""

from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class PluginExtras(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        extras = {"webhooks": ["router-core[webhooks]"], "metrics": ["router-core[metrics]"]}
        for project in sorted(Path(self.root).glob("reference_plugins/*/*/pyproject.toml")):
            name = project.parent.name
            if (distribution := f"channel-router-{name}") in metadata["dependencies"]:
                continue
            extras[name] = [distribution]
            sources = project.parent.glob("src/**/*.py")
            if any(b"def handle_webhook(" in source.read_bytes() for source in sources):
                extras[name] += extras["webhooks"]
        extras["all"] = sorted({requirement for extra in extras.values() for requirement in extra})
        metadata["optional-dependencies"] = extras
