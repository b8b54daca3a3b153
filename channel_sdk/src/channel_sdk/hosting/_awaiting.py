"""A guard for calls that ask permission. A coroutine is true, so a missing `await` would grant it."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Generator
from types import CoroutineType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def must_be_awaited(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Have the coroutines of a turn's `method` raise `TypeError` when they are tested for truth."""

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        return _Unanswered(method(*args, **kwargs), method.__name__)

    return call


class _Unanswered(Coroutine[Any, Any, T]):
    """A whole coroutine, not just an awaitable, so that a task can still be made of it."""

    def __init__(self, call: Coroutine[Any, Any, T], name: str) -> None:
        self._call, self._name = call, name

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return CoroutineType  # for `inspect.iscoroutine`, on which older task groups rely

    def __bool__(self) -> bool:
        if inspect.getcoroutinestate(self._call) != inspect.CORO_CREATED:
            return True  # asyncio tests a task's coroutine before it prints it
        raise TypeError(f"`turn.{self._name}` was not awaited: write `await turn.{self._name}(...)`")

    def __await__(self) -> Generator[Any, None, T]:
        return self._call.__await__()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._call, name)  # event loops read `cr_frame` and its kin

    def send(self, value: Any) -> Any:
        return self._call.send(value)

    def throw(self, *error: Any) -> Any:
        return self._call.throw(*error)

    def close(self) -> None:
        self._call.close()
