"""Requests to the endpoint. It is imported on demand, since `openai` and `httpx2` are slow to import."""

import os
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import TypeAlias

import attrs
import httpx2
import openai

from channel_router_openai._completion import Completion, Show
from channel_router_openai._config import Config
from channel_router_openai._events import read_events
from channel_router_openai._failures import (
    OptionRefused,
    ServerFault,
    StreamCut,
    error_of,
    names_usage_option,
)
from channel_router_openai._usage import CutWarning, UsageOption, highest
from channel_sdk import ChannelRouterError, Host, Json, TemporaryError
from channel_sdk.completions import Usage, decode, read_failure, read_usage
from channel_sdk.http import retry_after

#: Seconds to wait for a connection, and for the check of the endpoint in `start`. The router times the turn.
CONNECT_SECONDS = 5.0

#: A turn's `report_usage`.
Report: TypeAlias = Callable[[int, int], None]


@attrs.define
class _Request:
    messages: Sequence[Json] = ()
    #: The fields that offer tools.
    tools: Mapping[str, Json] = attrs.Factory(dict)
    report: Report | None = None
    asks_for_usage: bool = False
    usage: Usage = attrs.Factory(Usage)

    @property
    def has_images(self) -> bool:
        return any(isinstance(message["content"], list) for message in self.messages)


class Endpoint:
    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._usage_option, self._cut_warning = UsageOption(host), CutWarning(host)
        # Whatever is left unsaid here, the library takes from the environment and sends to any host.
        key = config.api_key.reveal() if config.api_key else "none"
        ambient = [
            line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n")
        ]
        headers: Json = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *ambient], openai.omit)
        headers["Authorization"] = f"Bearer {key}"
        self._client = openai.AsyncOpenAI(
            base_url=config.base_url,
            api_key=key,
            default_headers=headers,
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
            max_retries=0,
        )
        # These import more of the library when they are first touched.
        self._completions = self._client.chat.completions.with_streaming_response
        self._models = self._client.with_options(timeout=CONNECT_SECONDS).models

    async def models(self) -> list[str]:
        """Return the names that `/models` lists, if it lists any."""
        with self._errors(request := _Request()):
            response = (await self._models.with_raw_response.list()).http_response
        self._check(request, response, body := decode(response.content))
        listed = body.get("data") if isinstance(body, dict) else None
        entries = listed if isinstance(listed, list) else ()
        return [
            entry["id"] for entry in entries if isinstance(entry, dict) and isinstance(entry.get("id"), str)
        ]

    async def ping(self, report: Report | None = None) -> None:
        """Send the smallest prompt, and hang up as soon as the model answers."""
        request = _Request([{"role": "user", "content": "Say OK."}], report=report)
        async with aclosing(self._events(request)) as events:
            if await anext(events, None) is None:
                raise ServerFault(f"{self._config.base_url} ended its stream without an answer")

    async def complete(
        self, messages: Sequence[Json], tools: Mapping[str, Json], show: Show, report: Report
    ) -> Completion:
        """Return the model's reply once it has ended, and pass each part of it to `show` as it arrives.

        `tools` has the request's fields that offer them.
        """
        option = self._usage_option
        if "stream_options" in self._config.parameters or not option.is_wanted:
            return await self._complete(_Request(messages, tools, report), show)
        try:
            completion = await self._complete(_Request(messages, tools, report, asks_for_usage=True), show)
        except ChannelRouterError as error:
            if not option.suspect(error):
                raise
        else:
            option.note_taken()
            return completion
        completion = await self._complete(_Request(messages, tools, report), show)
        option.note_refused()
        return completion

    async def close(self) -> None:
        await self._client.close()

    async def _complete(self, request: _Request, show: Show) -> Completion:
        completion = Completion()
        try:
            async with aclosing(self._events(request)) as events:
                async for event in events:
                    text = completion.add(event)
                    if completion.has_begun and request.asks_for_usage:
                        # No later error is the option's, so no text is shown twice for it.
                        request.asks_for_usage = False
                        self._usage_option.note_taken()
                    if text:
                        await show(text)
                    if completion.is_endless:
                        break
            if not completion.has_ended:
                raise ServerFault(f"{self._config.base_url} broke off its answer")
        except TemporaryError as error:
            if not completion.has_ended:
                raise (StreamCut(str(error)) if completion.has_begun else error) from None
        self._cut_warning.check(request.messages, request.usage)
        return completion

    async def _events(self, request: _Request) -> AsyncGenerator[dict[str, Json] | None]:
        """Yield each event, and None for `[DONE]`. The usage is reported however the request ends."""
        config = self._config
        fields = {**config.parameters, **request.tools}
        if config.mcp and not request.tools:
            fields.pop("parallel_tool_calls", None)  # OpenAI refuses it in a request without tools
        if request.asks_for_usage:
            fields["stream_options"] = {"include_usage": True}
        try:
            with self._errors(request):
                async with (
                    self._completions.create(
                        model=config.model, messages=request.messages, stream=True, extra_body=fields
                    ) as opened,
                    aclosing(read_events(opened.http_response, config.base_url)) as events,
                ):
                    async for event in events:
                        self._check(request, opened.http_response, event)
                        yield event
        finally:
            if request.report and request.usage != Usage():
                request.report(request.usage.input_tokens, request.usage.output_tokens)

    def _check(self, request: _Request, response: httpx2.Response, body: Json) -> None:
        """Note the usage in a body or an event, and raise the error that it tells of."""
        request.usage = highest(request.usage, read_usage(body))
        if failure := read_failure(body, response.status_code):
            if request.asks_for_usage and names_usage_option(failure):
                raise OptionRefused(f"{self._config.base_url} refused stream_options") from None
            status, wait = response.status_code, retry_after(response.headers)
            raise error_of(self._config, failure, status, wait, has_images=request.has_images) from None

    @contextmanager
    def _errors(self, request: _Request) -> Iterator[None]:
        # The library's errors are left out of the chain: they quote the answer, which may quote the key.
        try:
            yield
        except openai.APIStatusError as error:
            body = error.body  # the library has unwrapped it, and lost any usage
            with suppress(httpx2.ResponseNotRead):
                body = decode(error.response.content) or body
            self._check(request, error.response, body)
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = type(error if isinstance(error, httpx2.HTTPError) else error.__cause__ or error).__name__
            url = self._config.base_url
            # A request that never arrived cannot be what broke the server.
            failure = TemporaryError if cause in ("ConnectError", "ConnectTimeout") else ServerFault
            raise failure(f"{url} could not be reached, or broke off ({cause})") from None
