"""An agent for any endpoint that speaks OpenAI's chat completions."""

__version__ = "0.2.0"

from collections.abc import Set
from typing import TYPE_CHECKING

import anyio.to_thread

from channel_router_openai._config import GROUP_EXAMPLE, SYSTEM_PROMPT, Config
from channel_router_openai._failures import Cause, PromptRefused, Unfinished
from channel_router_openai._history import History
from channel_router_openai._prompt import Prompt, is_xml, read_prompt
from channel_router_openai._reply import final_error, reply_of
from channel_router_openai._retrying import Draft, Failures, Retrier
from channel_router_openai._startup import check_endpoint
from channel_sdk import AgentManifest, ChannelRouterError, Host, Json, TemporaryError, Turn, hookimpl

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
        self._endpoint: Endpoint | None = None
        self._retrier: Retrier | None = None

    @hookimpl
    async def start(self) -> None:
        self._endpoint = await anyio.to_thread.run_sync(self._open_endpoint)
        self._retrier = Retrier(self._endpoint, self._host)
        await check_endpoint(self._endpoint, self._config.model, self._host)

    @hookimpl
    async def stop(self) -> None:
        if self._endpoint:
            await self._endpoint.close()

    @hookimpl
    async def respond(self, turn: Turn) -> str | None:
        prompt, draft = await read_prompt(turn, await self._history.before(turn)), Draft(turn.stream)
        prompt, reply = await self._ask(turn, prompt, draft)
        remembered = prompt.without_images("shown earlier, and no longer kept").parts()
        try:
            await self._history.save(turn, remembered, reply)
        except TemporaryError as error:
            self._host.logger.warning("the reply is sent but will not be remembered: %s", error)
        # After None, the router would send what an earlier try streamed.
        return reply if reply or draft.has_text else None

    @hookimpl
    async def forget_session(self, session_id: str) -> None:
        await self._history.forget_session(session_id)

    @hookimpl
    async def forget_senders(self, channel_id: str, sender_ids: Set[str]) -> None:
        await self._history.forget_senders(channel_id, sender_ids)

    async def _ask(self, turn: Turn, prompt: Prompt, draft: Draft) -> tuple[Prompt, str]:
        """Return the prompt that the model answered, and the reply.

        Servers word an overflow in too many ways to list, so any failure that may be one is met with less.
        """
        assert self._retrier, "`start` runs first"
        failures, was_unfinished = Failures(), False
        first_error: ChannelRouterError | None = None
        while True:
            messages = self._messages(turn, prompt)
            try:
                completion = await self._retrier.complete(
                    messages, draft, failures, can_shrink=prompt.can_shrink
                )
                reply = reply_of(completion, turn.internal_tags, is_group=turn.message.is_group)
            except PromptRefused as refusal:
                first_error = first_error or refusal
                smaller = prompt.halved()
                if prompt.has_images and not (smaller and refusal.cause is Cause.LENGTH):
                    smaller = prompt.without_images("not shown: the model did not accept it")
                if smaller is None:
                    raise final_error(refusal, turn.message.content) from None
                prompt = smaller
            except Unfinished as error:
                # Each of these tries costs a generation, so the second leaves out all history and context.
                smaller = prompt.alone() if was_unfinished else prompt.halved()
                if smaller is None:
                    raise
                await draft.break_off()
                prompt, was_unfinished, first_error = smaller, True, first_error or error
            else:
                if first_error:
                    self._host.logger.warning("answered from part of the prompt, since %s", first_error)
                return prompt, reply

    def _messages(self, turn: Turn, prompt: Prompt) -> list[Json]:
        system = f"{self._config.system_prompt}\n\n{self._config.instructions}".strip()
        messages = [("system", system)] if system else []
        if is_xml(turn) and not prompt.history and self._config.system_prompt == SYSTEM_PROMPT:
            messages += GROUP_EXAMPLE
        for exchange in prompt.history:
            messages += [("user", exchange.prompt), ("assistant", exchange.reply)]
        return [
            {"role": role, "content": content} for role, content in (*messages, ("user", prompt.content()))
        ]

    def _open_endpoint(self) -> "Endpoint":
        from channel_router_openai._endpoint import Endpoint

        return Endpoint(self._config)
