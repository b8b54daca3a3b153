"""Requests to the endpoint. Only this module imports `openai`, which is slow to import."""

import json
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager

import openai

from channel_router_openai._config import Config
from channel_sdk import ChannelRouterError, FatalError, Host, Json, PermanentError, TemporaryError

#: Seconds to wait for a connection, and for the look at the endpoint in `start`. The router times the turn.
CONNECT_SECONDS = 5.0
#: Characters of a reply, past which a model that never stops is cut off.
MAX_REPLY_CHARACTERS = 100_000
#: Characters of the endpoint's own explanation that an error quotes.
MAX_DETAIL_CHARACTERS = 300

CUT_NOTE = "\n\n(The reply was cut short at the length limit.)"


class Endpoint:
    def __init__(self, config: Config, host: Host) -> None:
        self._config, self._host = config, host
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
        )
        # These import more of the library when they are first touched.
        self._completions = self._client.chat.completions
        self._models = self._client.with_options(max_retries=0, timeout=CONNECT_SECONDS).models

    async def probe(self) -> None:
        with self._errors():
            await self._models.with_raw_response.list()

    async def complete(self, messages: Sequence[Json], show: Callable[[str], Awaitable[None]]) -> str:
        """Return the model's reply, and pass each part of it to `show` as it arrives."""
        parts: list[str] = []
        length, answered, cut = 0, False, False
        with self._errors():
            stream = await self._completions.create(
                model=self._config.model,
                messages=messages,
                stream=True,
                extra_body=dict(self._config.parameters),
            )
            async with stream:
                async for chunk in stream:
                    if not chunk.choices:
                        continue
                    choice, answered = chunk.choices[0], True
                    if text := choice.delta and (choice.delta.content or choice.delta.refusal):
                        parts.append(text)
                        length += len(text)
                        await show(text)
                    cut = cut or choice.finish_reason == "length" or length > MAX_REPLY_CHARACTERS
                    if length > MAX_REPLY_CHARACTERS:
                        break
        if not answered:
            raise TemporaryError(f"{self._config.base_url} did not answer with a stream of chat completions")
        if cut:
            parts.append(CUT_NOTE)
            await show(CUT_NOTE)
        return "".join(parts)

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        # The library's errors are left out of the chain: they quote the answer, which may quote the key.
        url = self._config.base_url
        try:
            yield
        except openai.APIStatusError as error:
            raise self._status_error(error) from None
        except openai.APIConnectionError as error:
            cause = type(error.__cause__ or error).__name__
            raise TemporaryError(f"{url} could not be reached, or broke off ({cause})") from None
        except openai.APIError as error:
            raise TemporaryError(f"{url} failed while answering: {self._detail(error)}") from None
        except json.JSONDecodeError:
            raise TemporaryError(f"{url} sent an event that is not JSON") from None

    def _status_error(self, error: openai.APIStatusError) -> ChannelRouterError:
        url, status = self._config.base_url, error.status_code
        if status == 401:
            fault = "refused the api_key" if self._config.api_key else "needs an api_key"
            return FatalError(f"{url} {fault} (HTTP 401)")
        text = f"{url} answered HTTP {status}: {self._detail(error)}"
        return TemporaryError(text) if status in (408, 429) or status >= 500 else PermanentError(text)

    def _detail(self, error: openai.APIError) -> str:
        detail = error.body.get("message", error.body) if isinstance(error.body, dict) else error.message
        return repr(self._host.redact(str(detail))[:MAX_DETAIL_CHARACTERS])
