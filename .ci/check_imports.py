"""Runs import-linter, with a package for each folder in reference_plugins."""

import sys
import tempfile
from pathlib import Path

from importlinter.cli import lint_imports

CONTRACTS = """
[importlinter]
root_packages =
    channel_sdk
    router_core
    {plugins}
include_external_packages = true

[importlinter:contract:direction]
name = Plugins and the core import the SDK, and not each other
type = layers
layers =
    router_core | {siblings}
    channel_sdk

[importlinter:contract:no-private-access]
name = A reference plugin has no access that an outsider lacks
type = protected
protected_modules =
    channel_sdk.hosting
    {private}
allowed_importers =
    channel_sdk
    router_core

[importlinter:contract:extras]
name = The router never imports the core's extras
type = forbidden
source_modules =
    router_core.router
    router_core.stores
    router_core.testing
forbidden_modules =
    router_core.cli
    router_core.listeners
    router_core.monitoring
    router_core.webhooks
    cyclopts
    rich
    starlette
    uvicorn
    prometheus_client
    markdown_it
    httpx2
"""


def main() -> int:
    root = Path(__file__).parent.parent
    plugins = sorted(init.parent.name for init in root.glob("reference_plugins/*/*/src/*/__init__.py"))
    private = sorted(
        f"channel_sdk.{path.stem}" for path in root.glob("channel_sdk/src/channel_sdk/_[a-z]*.py")
    )
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "contracts.ini")
        lists = {"plugins": "\n    ".join(plugins), "private": "\n    ".join(private)}
        config.write_text(CONTRACTS.format(siblings=" | ".join(plugins), **lists))
        return lint_imports(config_filename=str(config), no_cache=True)


if __name__ == "__main__":
    sys.exit(main())
