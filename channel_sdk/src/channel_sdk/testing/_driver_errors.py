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
from channel_sdk.testing._tracebacks import unless_skipped

__tracebackhide__ = unless_skipped

P = ParamSpec("P")
T = TypeVar("T")


def driver_failure(found: str, source: Any) -> DriverFailed:
    """Return a failure that points to where a class or function of the driver is defined."""
    return DriverFailed(found, _definition(source))


@contextmanager
def in_driver(member: Any, *expected: type[Exception]) -> Iterator[None]:
    """Report what `member` raises as the driver's error, unless it is `expected` or came from a hook."""
    try:
        yield
    except Exception as error:
        cause = sole_cause(error)
        came_from_hook = any(_is_kit(frame) and frame.name == "deliver" for frame in _frames(cause))
        if came_from_hook or isinstance(cause, expected):
            raise
        raise _as_driver_failure(cause, member) from cause


async def call_driver(member: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
    """Await a method of the driver, and report its errors as the driver's."""
    with in_driver(member):
        return await member(*args, **kwargs)


@asynccontextmanager
async def opened(open_driver: Callable[[], AbstractAsyncContextManager[Driver]]) -> AsyncIterator[Driver]:
    """Open a driver. What it raises on opening, in its own tasks and on closing is reported as its error."""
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
        raise _as_driver_failure(cause, open_driver) from cause


def _as_driver_failure(error: BaseException, member: Any) -> DriverFailed:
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
