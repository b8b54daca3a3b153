"""An agent for any endpoint that speaks OpenAI's chat completions."""

__version__ = "0.2.0"

from collections.abc import Mapping, Set
from typing import TYPE_CHECKING

import anyio.to_thread

from channel_router_openai._config import Config
from channel_router_openai._history import History
from channel_router_openai._prompt import read_prompt
from channel_router_openai._reasoning import ReasoningDetector
from channel_router_openai._responder import Responder
from channel_router_openai._retrying import Retrier
from channel_router_openai._startup import check_endpoint
from channel_router_openai._tool_registry import ToolRegistry
from channel_sdk import AgentManifest, Host, Turn, hookimpl

if TYPE_CHECKING:
    from channel_router_openai._endpoint import Endpoint


@hookimpl
def manifest() -> AgentManifest:
    return AgentManifest(api_version=1, config_type=Config, when_busy="collect")


@hookimpl
def create(config: Config, host: Host) -> "ChatAgent":
    return ChatAgent(config, host)


class ChatAgent:
    def __init__(self, config: Config, host: Host) -> None:
        self._config, self._host = config, host
        self._history = History(config, host)
        self._registry = ToolRegistry(config.mcp, host)
        self._reasoning = ReasoningDetector(host)
        self._endpoint: Endpoint | None = None
        self._retrier: Retrier | None = None

    @hookimpl
    async def start(self) -> None:
        self._endpoint = await anyio.to_thread.run_sync(self._open_endpoint)
        self._retrier = Retrier(self._endpoint, self._host)
        await check_endpoint(self._endpoint, self._config.model, self._host)
        await self._registry.start()

    @hookimpl
    async def stop(self) -> None:
        await self._registry.stop()
        if self._endpoint:
            await self._endpoint.close()

    @hookimpl
    async def respond(self, turn: Turn) -> str | None:
        assert self._retrier, "`start` runs first"
        await self._registry.refresh()
        prompt = await read_prompt(turn, await self._history.before(turn))
        parts = self._config, self._host, self._history, self._retrier, self._registry, self._reasoning
        return await Responder(turn, prompt, *parts).answer()

    @hookimpl
    async def list_tools(self) -> Mapping[str, str]:
        return {tool.name: tool.kind for tool in self._registry.offer().values()}

    @hookimpl
    async def forget_session(self, session_id: str) -> None:
        await self._history.forget_session(session_id)

    @hookimpl
    async def forget_senders(self, channel_id: str, sender_ids: Set[str]) -> None:
        await self._history.forget_senders(channel_id, sender_ids)

    @hookimpl
    async def forget(self, channel_id: str, sender_id: str | None) -> str | None:
        """`forget_senders` and `forget_session` have done the erasing."""
        if sender_id and (count := await self._history.count_without_ids(channel_id)):
            return (
                f"not erased: lines that 0.1.0 stored with no sender's id, in {count:,} of its "
                "conversations. If they may be this sender's, use --chat"
            )
        return None

    def _open_endpoint(self) -> "Endpoint":
        from channel_router_openai._endpoint import Endpoint

        return Endpoint(self._config, self._host)
