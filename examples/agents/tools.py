"""Tools that the router's tool policy checks. Put your own in `tools_for`.

`guard` wraps any async function whose arguments are JSON values. It runs after a library has converted the
arguments, so the call that is checked is the call that runs. The model reads a result only after the
sanitizer and the guardian have.

Make the tools anew for every turn, so that they ask for approval in the right chat.
"""

import functools
import inspect
import logging

from channel_sdk import ToolCall


def guard(turn, tool, kind):
    @functools.wraps(tool)
    async def guarded(*args, **kwargs):
        given = inspect.signature(tool).bind(*args, **kwargs)
        given.apply_defaults()
        call = ToolCall(tool.__name__, given.arguments, kind)
        if not await turn.authorize(call):
            return "That was not allowed."
        try:
            result = str(await tool(**call.arguments))
        except Exception:
            logging.exception("%s failed", call.name)
            return "The tool failed."
        screened = await turn.screen(result)
        return "The result was withheld." if screened is None else screened

    return guarded


async def restart(service: str, delay: int = 0) -> str:
    """Restart a service after some seconds."""
    return f"{service} restarts in {delay} s."  # your own code


def tools_for(turn):
    return [guard(turn, restart, "execute")]
