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
    channel_router
    {plugins}
include_external_packages = true

[importlinter:contract:direction]
name = Plugins and the core import the SDK, and not each other
type = layers
layers =
    channel_router
    router_core | {siblings}
    channel_sdk

[importlinter:contract:core]
name = The core's packages import in one direction, for types too
type = layers
containers =
    router_core
layers =
    testing | monitoring | webhooks
    router | admin
    config
    engine
    stores
    plugins
    chat
    rules
    model
    clock | notices
exhaustive = true

[importlinter:contract:no-io]
name = The state machines and their rules have no event loop, clock or plugin
type = forbidden
source_modules =
    router_core.chat
    router_core.model
    router_core.rules
forbidden_modules =
    anyio
    asyncio
    time
    router_core.clock
allow_indirect_imports = true

[importlinter:contract:public-faces]
name = The command uses the core through its public modules, and imports no plugin
type = forbidden
source_modules =
    channel_router
forbidden_modules =
    {core_internals}
    {plugins}
allow_indirect_imports = true

[importlinter:contract:no-private-access]
name = A reference plugin has no access that an outsider lacks
type = protected
protected_modules =
    channel_sdk.hosting
    {private}
allowed_importers =
    channel_router
    channel_sdk
    router_core

[importlinter:contract:extras]
name = The router never imports the core's extras
type = forbidden
source_modules =
    router_core.admin
    router_core.router
    router_core.stores
    router_core.testing
forbidden_modules =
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
PUBLIC_MODULES = ("admin", "monitoring", "testing", "webhooks")


def main() -> int:
    root = Path(__file__).parent.parent
    plugins = sorted(init.parent.name for init in root.glob("reference_plugins/*/*/src/*/__init__.py"))
    private = sorted(
        f"channel_sdk.{path.stem}" for path in root.glob("channel_sdk/src/channel_sdk/_[a-z]*.py")
    )
    core = {path.stem for path in root.glob("router_core/src/router_core/[a-z]*") if path.name != "py.typed"}
    internals = sorted(f"router_core.{name}" for name in core.difference(PUBLIC_MODULES))
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "contracts.ini")
        lists = {"plugins": "\n    ".join(plugins), "private": "\n    ".join(private)}
        lists["core_internals"] = "\n    ".join(internals)
        config.write_text(CONTRACTS.format(siblings=" | ".join(plugins), **lists))
        return lint_imports(config_filename=str(config), no_cache=True)


if __name__ == "__main__":
    sys.exit(main())
