"""The default layer of the stage `tool_policy`."""

__version__ = "0.2.0"

from channel_sdk import Ask, LayerManifest, ToolVerdict, hookimpl


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1)


@hookimpl
def create() -> "ToolRules":
    return ToolRules()


class ToolRules:
    @hookimpl
    async def review_tool(self) -> ToolVerdict:
        return Ask()
