"""What all conformance suites share: loading the plugin, and reporting a broken promise."""

import functools
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any, ClassVar, ParamSpec

import anyio
import attrs
import pytest

from channel_sdk.hosting import (
    Hooks,
    Kind,
    Mistake,
    Plugin,
    bind_instance,
    find_secrets,
    inspect_plugin,
    load_plugin,
    structure_config,
)
from channel_sdk.testing._fakes import FakeHost
from channel_sdk.testing._waiting import PATIENCE

P = ParamSpec("P")


class BrokenPromise(AssertionError):
    """A plugin failed a check."""


def check(test: Callable[P, Awaitable[None]]) -> Callable[P, Coroutine[Any, Any, None]]:
    """Report a failure with the test's docstring: its first paragraph is the promise, the rest the remedy."""
    promise, _, remedy = (inspect.getdoc(test) or "").partition("\n\n")

    @functools.wraps(test)
    async def checked(*args: P.args, **kwargs: P.kwargs) -> None:
        __tracebackhide__ = True
        try:
            await test(*args, **kwargs)
        except (Exception, BaseExceptionGroup) as error:
            cause = sole_cause(error)
            if not isinstance(cause, Exception):
                raise cause from None
            found = str(cause) if isinstance(cause, AssertionError) else f"{type(cause).__name__}: {cause}"
            raise BrokenPromise(f"{promise}\nFound: {found}\nTo mend it: {remedy}") from cause

    return checked


def sole_cause(error: BaseException) -> BaseException:
    """Take an exception out of the groups that task groups put around it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def expect(condition: object, otherwise: str) -> None:
    """An `assert` that needs no rewriting by pytest, and that `python -O` keeps."""
    __tracebackhide__ = True
    if not condition:
        raise AssertionError(otherwise)


@contextmanager
def within(seconds: float, what: str) -> Iterator[None]:
    with anyio.move_on_after(seconds) as scope:
        yield
    expect(not scope.cancelled_caught, f"gave up waiting for {what} after {seconds:g} s")


@contextmanager
def captured_logs(ignored: Sequence[str] = ()) -> Iterator[list[str]]:
    """Collect what any logger writes, down to DEBUG and with tracebacks."""
    lines: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if not any(f"{record.name}.".startswith(f"{name}.") for name in ignored):
                lines.append(f"{record.name}: {self.format(record)}")

    root, collector = logging.getLogger(), Collector()
    level = root.level
    root.setLevel(logging.DEBUG)
    root.addHandler(collector)
    try:
        yield lines
    finally:
        root.removeHandler(collector)
        root.setLevel(level)


def expect_no_secret(host: FakeHost, places: Mapping[str, Sequence[str]]) -> None:
    for place, texts in places.items():
        for text in texts:
            expect(host.redact(text) == text, f"a secret stands in {place}: {host.redact(text):.600}")


@attrs.frozen
class Instance:
    """What a plugin's `create` returned, called as the router calls it."""

    object: Any
    hooks: Hooks
    config: Any
    host: FakeHost

    async def call(self, hook: str, **offered: Any) -> Any:
        """Await a hook with those of the `offered` arguments that it takes."""
        return await self.hooks.call(hook, offered)

    @asynccontextmanager
    async def started(self, patience: float = PATIENCE) -> AsyncIterator[None]:
        """Run `start`, and `stop` on leaving, also after a `start` that failed."""
        try:
            if "start" in self.hooks:
                with within(patience, "`start` to return"):
                    await self.call("start")
            yield
        finally:
            if "stop" in self.hooks:
                with anyio.CancelScope(shield=True), within(patience, "`stop` to return"):
                    await self.call("stop")


class Conformance:
    """The base of each suite. Async tests that a subclass adds run on asyncio, with no marker."""

    pytestmark: ClassVar[Any] = [pytest.mark.anyio]
    kind: ClassVar[Kind]
    #: The name of the plugin's entry point. A module also works, but leaves discovery unchecked.
    plugin: ClassVar[Any]
    #: Seconds to wait for anything that should happen.
    patience: ClassVar[float] = PATIENCE

    @pytest.fixture
    def anyio_backend(self) -> str:
        return "asyncio"

    def load(self) -> Plugin:
        if isinstance(self.plugin, str):
            return load_plugin(self.kind, self.plugin)
        return inspect_plugin(self.kind, "tested", self.plugin)

    def create(self, settings: Mapping[str, Any], host: FakeHost | None = None) -> Instance:
        """Check the settings and create the plugin's object, without starting it."""
        plugin, host = self.load(), host or FakeHost()
        mistakes: list[Mistake] = []
        config: object = structure_config(plugin.manifest.config_type, settings, mistakes)
        expect(not mistakes, f"the test's settings are wrong: {'; '.join(map(str, mistakes))}")
        for secret in find_secrets(config):
            host.add_secret(secret)
        created = plugin.hooks.call("create", {"config": config, "host": host})
        return Instance(created, bind_instance(self.kind, created), config, host)

    @check
    async def test_is_found_by_its_entry_point(self) -> None:
        """The plugin is installed under its name, and its module keeps the contract.

        In pyproject.toml, name the module under [project.entry-points."channel_sdk.KINDs"], and install
        the package again.
        """
        if not isinstance(self.plugin, str):
            pytest.skip("`plugin` is not the name of an entry point")
        self.load()
