"""Keeping SIGINT and SIGTERM for the command.

`uvicorn.Server.serve` takes both as it starts, and restores the handlers of that moment as it ends. No
setting turns that off. The command changes its handlers in between, so that a second signal stops it at once.
"""

import signal
import types
from collections.abc import Coroutine, Generator
from typing import Any

_STOPS = (signal.SIGINT, signal.SIGTERM)


async def keeping_signal_handlers(coroutine: Coroutine[Any, Any, None]) -> None:
    """Run the coroutine, and undo what it does to the handlers before any other task runs."""
    await _step_through(coroutine)


@types.coroutine
def _step_through(coroutine: Coroutine[Any, Any, None]) -> Generator[Any, None, None]:
    thrown: BaseException | None = None
    while True:
        handlers = {stop: signal.getsignal(stop) for stop in _STOPS}
        try:
            awaited = coroutine.send(None) if thrown is None else coroutine.throw(thrown)
        except StopIteration:
            return
        finally:
            for stop, handler in handlers.items():
                if signal.getsignal(stop) is not handler:
                    signal.signal(stop, handler)
        try:
            thrown = yield awaited
        except BaseException as error:  # such as a cancellation, which is the coroutine's to handle
            thrown = error
