"""Time limits that set no timer until the work really waits.

Most hooks answer without suspending, and then no timer could have fired. Setting one, and opening a cancel
scope for each hook, would cost several times what such a hook does.
"""

import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import ExitStack
from typing import Any, Self, TypeVar

import anyio

from router_core.concurrency import HookFailed

T = TypeVar("T")


class TimeLimit:
    """Inside `with`, limits the calls that one task makes one after another. They share a cancel scope.

    No other scope may be open between the `with` and a call of `run`.
    """

    def __enter__(self) -> Self:
        self._scope = anyio.CancelScope().__enter__()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._scope.__exit__(*failure)

    @types.coroutine
    def run(self, work: Coroutine[Any, Any, T], seconds: float) -> Generator[Any, Any, T]:
        """Await `work`, or cancel it and raise `HookFailed`."""
        try:
            request = work.send(None)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        scope = self._scope
        scope.deadline = anyio.current_time() + seconds
        try:
            with ExitStack() as leaving:  # a scope with a deadline is spent, so this one ends here
                leaving.push(scope)
                result = yield from _resume(work, request)
        finally:
            self.__enter__()
        if scope.cancel_called:  # also where the work swallowed the cancellation
            raise HookFailed(f"timed out after {seconds:g} s")
        return result


@types.coroutine
def before_waiting(set_timer: Callable[[], None], work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    """Await `work`, and call `set_timer` when it first suspends."""
    try:
        request = work.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    set_timer()
    return (yield from _resume(work, request))


def _resume(work: Coroutine[Any, Any, T], request: object) -> Generator[Any, Any, T]:
    """Do what `await` does, for a coroutine that has already made its first `request` of the event loop."""
    step: Callable[[Any], object]
    while True:
        try:
            step, answer = work.send, (yield request)
        except BaseException as error:
            step, answer = work.throw, error
        try:
            request = step(answer)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
