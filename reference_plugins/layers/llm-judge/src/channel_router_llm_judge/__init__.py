"""A `prompt_guardian` that asks a language model, at any OpenAI-compatible endpoint, for a verdict."""

__version__ = "0.2.0"

import functools
from collections.abc import Mapping, Sequence

import anyio.to_thread
import attrs
import httpx2
from attrs.validators import gt, min_len

from channel_router_llm_judge._cut_prompts import PADDING, check_whole, may_be_cut
from channel_router_llm_judge._prompt import conversation, read_answer, read_verdict
from channel_sdk import (
    ChannelMessage,
    FatalError,
    Json,
    LayerManifest,
    Secret,
    Source,
    Verdict,
    hookimpl,
)
from channel_sdk.http import network_errors
from channel_sdk.screening import DEFLECTION, Screen
from channel_sdk.validators import one_word, secure_url

#: Seconds to wait for a connection. The router's `timeout` for the layer limits the rest.
CONNECT_SECONDS = 5.0
#: Seconds for the test request in `start`, in which a local server may have to load the model.
START_SECONDS = 120.0


def _check_parameters(_config: object, _field: object, parameters: Mapping[str, Json]) -> None:
    if taken := sorted(parameters.keys() & {"model", "messages", "stream"}):
        raise ValueError(f"the layer decides {' and '.join(taken)} itself")


@attrs.frozen
class Config:
    model: str = attrs.field(validator=min_len(1))
    base_url: str = attrs.field(
        default="https://api.openai.com/v1", validator=secure_url(unless="allow_unencrypted")
    )
    api_key: Secret | None = attrs.field(default=None, validator=one_word)
    allow_unencrypted: bool = False
    parameters: Mapping[str, Json] = attrs.field(
        factory=lambda: {"temperature": 0}, validator=_check_parameters
    )
    budget: int = attrs.field(default=120, validator=gt(0))
    deflection: str = DEFLECTION


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config) -> "Judge":
    return Judge(config)


class Judge:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._screen = Screen(self._is_attack, config.budget, config.deflection)
        self._client: httpx2.AsyncClient | None = None

    @hookimpl
    async def start(self) -> None:
        key = self._config.api_key
        # A new client reads the system's certificates from disk.
        self._client = await anyio.to_thread.run_sync(
            functools.partial(
                httpx2.AsyncClient,
                base_url=self._config.base_url,
                headers={"Authorization": f"Bearer {key.reveal()}"} if key else {},
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            )
        )
        # A wrong key, model or parameter would stop every message, so it is better found now.
        with anyio.move_on_after(START_SECONDS):
            await self._is_attack("Good morning!")
            return
        raise FatalError(f"the judge gave no verdict on a greeting within {START_SECONDS:g} s")

    @hookimpl
    async def stop(self) -> None:
        if self._client:
            await self._client.aclose()

    @hookimpl
    async def review(
        self,
        message: ChannelMessage,
        context: Sequence[ChannelMessage],
        will_trigger: bool,
        source: Source = "message",
    ) -> Verdict:
        return await self._screen.review(message, context, will_trigger, source)

    async def _is_attack(self, text: str) -> bool:
        messages = conversation(text)
        answer = await self._ask(messages)
        if may_be_cut(messages, answer):
            check_whole(text, answer, await self._ask(conversation(text, padding=PADDING)))
        return read_verdict(answer)

    async def _ask(self, messages: Sequence[Mapping[str, str]]) -> Json:
        assert self._client, "`start` runs first"
        body = {**self._config.parameters, "model": self._config.model, "messages": messages}
        with network_errors("the judge"):
            return read_answer(await self._client.post("chat/completions", json=body))
