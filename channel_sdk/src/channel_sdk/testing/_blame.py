"""Telling an error of the test's driver from a fault of the plugin."""

import inspect
import sysconfig
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from channel_sdk.testing._driver import Driver
from channel_sdk.testing._suite import DriverFailed, ProtocolBroken, sole_cause

P = ParamSpec("P")
T = TypeVar("T")


def driver_failure(found: str, source: Any) -> DriverFailed:
    """Blame a class or function of the driver, at the line that defines it."""
    return DriverFailed(found, _definition(source))


@contextmanager
def in_driver(member: Any, *excused: type[Exception]) -> Iterator[None]:
    """Blame the driver for what a call of `member` raises, unless it is `excused` or came from a hook."""
    try:
        yield
    except Exception as error:
        cause = sole_cause(error)
        came_from_hook = any(_is_kit(frame) and frame.name == "deliver" for frame in _frames(cause))
        if came_from_hook or isinstance(cause, excused):
            raise
        raise _blame(cause, member) from cause


async def ask(member: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
    """Await a method of the driver."""
    with in_driver(member):
        return await member(*args, **kwargs)


@asynccontextmanager
async def opened(open_driver: Callable[[], AbstractAsyncContextManager[Driver]]) -> AsyncIterator[Driver]:
    """Open a driver, and blame it for what it raises on opening, in its own tasks and on closing."""
    from_check = None
    try:
        async with open_driver() as driver:
            # It may be a property, which the checks read in many places.
            _ = driver.settings
            try:
                yield driver
            except BaseException as error:
                from_check = sole_cause(error)
                raise
    except Exception as error:
        cause = sole_cause(error)
        if cause is from_check or isinstance(cause, ProtocolBroken):
            raise
        raise _blame(cause, open_driver) from cause


def _blame(error: BaseException, member: Any) -> DriverFailed:
    found = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    own = [
        frame
        for frame in _frames(error)
        if not _is_kit(frame)
        and not frame.filename.startswith("<")
        and not any(map(Path(frame.filename).is_relative_to, libraries))
    ]
    # A call with the wrong arguments fails before the driver has a frame.
    return DriverFailed(found, f"{own[-1].filename}:{own[-1].lineno}" if own else _definition(member))


def _definition(source: Any) -> str:
    try:
        source = inspect.unwrap(source)
        return f"{inspect.getfile(source)}:{inspect.getsourcelines(source)[1]}"
    except (OSError, TypeError):
        return repr(source)


def _frames(error: BaseException) -> traceback.StackSummary:
    return traceback.extract_tb(error.__traceback__)


def _is_kit(frame: traceback.FrameSummary) -> bool:
    return Path(frame.filename).parent == Path(__file__).parent
