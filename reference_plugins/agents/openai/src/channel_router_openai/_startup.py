"""The check of the endpoint in `start`. A warning makes `check --connect` fail, and lets `run` go on."""

from difflib import get_close_matches
from typing import TYPE_CHECKING

import anyio

from channel_sdk import ChannelRouterError, FatalError, Host, PermanentError, TemporaryError

if TYPE_CHECKING:
    from channel_router_openai._endpoint import Endpoint

#: Seconds to wait for a refusal of the model's name. A server that takes longer is loading the model.
PING_SECONDS = 5.0


async def check_endpoint(endpoint: "Endpoint", model: str, host: Host) -> None:
    try:
        listed = await endpoint.models()
    except TemporaryError as error:
        host.logger.warning("starting anyway, although %s", error)
        return
    except PermanentError as error:
        host.logger.info("for /models, %s", error)
        if refusal := await _refusal_of_a_prompt(endpoint):
            host.logger.warning("starting anyway, although for the model %r, %s", model, refusal)
        return
    names = [_short_name(name) for name in listed]
    if not names or _short_name(model) in names:
        return
    # llama.cpp answers to any name, and gateways have aliases that they do not list.
    if refusal := await _refusal_of_a_prompt(endpoint):
        hint = "".join(f" (did you mean {name!r}?)" for name in get_close_matches(model, names, n=1))
        host.logger.warning("the endpoint does not list the model %r%s, and %s", model, hint, refusal)


async def _refusal_of_a_prompt(endpoint: "Endpoint") -> ChannelRouterError | None:
    try:
        with anyio.move_on_after(PING_SECONDS):
            await endpoint.ping()
    except FatalError:
        raise
    except ChannelRouterError as error:
        return error
    return None


def _short_name(name: str) -> str:
    """Ollama lists `NAME:latest`, and Gemini `models/NAME`."""
    return name.removeprefix("models/").removesuffix(":latest")
