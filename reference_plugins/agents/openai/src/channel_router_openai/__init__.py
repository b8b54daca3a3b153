"""An agent for any endpoint that speaks OpenAI's chat completions."""

__version__ = "0.2.0"

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import anyio.to_thread

from channel_router_openai._config import GROUP_EXAMPLE, SYSTEM_PROMPT, Config
from channel_router_openai._history import Exchange, History
from channel_router_openai._prompt import Prompt, read_prompt
from channel_sdk import AgentManifest, Host, Json, PermanentError, TemporaryError, Turn, hookimpl

if TYPE_CHECKING:
    from channel_router_openai._endpoint import Endpoint

#: Servers share no error codes for these two complaints, and some report them as their own failure.
_ABOUT_IMAGES = re.compile(r"\b(image|multi-?modal|vision)", re.IGNORECASE)
_ABOUT_LENGTH = re.compile(r"context.(length|size|window)|too long|HTTP 413", re.IGNORECASE)
#: Stands in the history for an empty reply, which some servers refuse to be sent.
_SILENCE = "<internal></internal>"


@hookimpl
def manifest() -> AgentManifest:
    return AgentManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config, host: Host) -> "ChatAgent":
    return ChatAgent(config, host)


class ChatAgent:
    def __init__(self, config: Config, host: Host) -> None:
        self._config, self._host = config, host
        self._history = History(config, host)
        self._endpoint: Endpoint | None = None

    @hookimpl
    async def start(self) -> None:
        self._endpoint = await anyio.to_thread.run_sync(self._open_endpoint)
        try:
            await self._endpoint.probe()
        except TemporaryError as error:
            self._host.logger.warning("starting all the same, though %s", error)
        except PermanentError as error:
            self._host.logger.info("the key and base_url are unchecked, since for /models %s", error)

    @hookimpl
    async def stop(self) -> None:
        if self._endpoint:
            await self._endpoint.close()

    @hookimpl
    async def respond(self, turn: Turn) -> str | None:
        earlier = await self._history.before(turn)
        prompt = await read_prompt(turn)
        reply = await self._ask(turn, earlier, prompt)
        remembered = prompt.without_images("shown earlier, and no longer kept").text()
        try:
            await self._history.save(turn, earlier, remembered, reply.strip() or _SILENCE)
        except TemporaryError as error:
            self._host.logger.warning("the reply is sent but will not be remembered: %s", error)
        return reply or None

    async def _ask(self, turn: Turn, earlier: Sequence[Exchange], prompt: Prompt) -> str:
        """Ask again with less, if the model cannot take the images or that much history."""
        assert self._endpoint, "`start` runs first"
        has_streamed = False

        async def show(text: str) -> None:
            nonlocal has_streamed
            has_streamed = True
            await turn.stream(text)

        while True:
            try:
                return await self._endpoint.complete(self._messages(turn, earlier, prompt), show)
            except (PermanentError, TemporaryError) as error:
                if has_streamed:
                    raise
                if earlier and _ABOUT_LENGTH.search(str(error)):
                    self._host.logger.warning("asking again with half the history, since %s", error)
                    earlier = earlier[(len(earlier) + 1) // 2 :]
                elif prompt.has_images and (
                    isinstance(error, PermanentError) or _ABOUT_IMAGES.search(str(error))
                ):
                    self._host.logger.warning("asking again without the images, since %s", error)
                    prompt = prompt.without_images("not shown: the model did not accept it")
                else:
                    raise

    def _messages(self, turn: Turn, earlier: Sequence[Exchange], prompt: Prompt) -> list[Json]:
        system = f"{self._config.system_prompt}\n\n{self._config.instructions}".strip()
        messages = [("system", system)] if system else []
        if turn.message.is_group and not earlier and self._config.system_prompt == SYSTEM_PROMPT:
            messages += GROUP_EXAMPLE
        for exchange in earlier:
            messages += [("user", exchange.prompt), ("assistant", exchange.reply)]
        return [
            {"role": role, "content": content} for role, content in (*messages, ("user", prompt.content()))
        ]

    def _open_endpoint(self) -> "Endpoint":
        from channel_router_openai._endpoint import Endpoint

        return Endpoint(self._config, self._host)
