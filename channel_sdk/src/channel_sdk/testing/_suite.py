"""What all conformance suites share: loading the plugin, and reporting a broken promise."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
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
from channel_sdk.testing._monitors import as_plugin, watch_resources
from channel_sdk.testing._tracebacks import unless_skipped
from channel_sdk.testing._waiting import PATIENCE, expect, within

__tracebackhide__ = unless_skipped

P = ParamSpec("P")

#: Seconds after which pytest ends a check whose plugin has stalled the event loop itself.
CHECK_TIMEOUT = 300


class BrokenPromise(AssertionError):
    """A check failed."""


class DriverFailed(BrokenPromise):
    """A check could not run, because the test's own driver failed."""

    def __init__(self, found: str, where: str) -> None:
        heading = "The test's driver failed, so the plugin was not checked."
        super().__init__(f"{heading}\nFound: {found}\nIn the driver: {where}")
        self.found = found


class ProtocolBroken(AssertionError):
    """A fake server got a request that its platform would not take."""


def check(test: Callable[P, Awaitable[None]]) -> Callable[P, Coroutine[Any, Any, None]]:
    """Report a failure with the test's docstring: its first paragraph is the promise, the rest the remedy."""
    promise, _, remedy = (inspect.getdoc(test) or "").partition("\n\n")

    @functools.wraps(test)
    async def checked(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            await test(*args, **kwargs)
        except (Exception, BaseExceptionGroup) as error:
            cause = sole_cause(error)
            if not isinstance(cause, Exception):
                raise cause from None
            if isinstance(cause, DriverFailed):
                raise cause from cause.__cause__
            found = str(cause) if isinstance(cause, AssertionError) else f"{type(cause).__name__}: {cause}"
            broken = BrokenPromise(f"{promise}\nFound: {found}\nFix: {remedy}")
            # Unless the check's own frame is in the traceback, pytest prints all of the event loop's.
            raise broken.with_traceback(error.__traceback__) from (
                error.__cause__ if cause is error else cause
            )

    return checked


def sole_cause(error: BaseException) -> BaseException:
    """Take an exception out of the groups that task groups put around it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@attrs.frozen
class Instance:
    """What a plugin's `create` returned, called as the router calls it."""

    object: Any
    hooks: Hooks
    config: Any
    host: FakeHost

    async def call(self, hook: str, **offered: Any) -> Any:
        """Await a hook with those of the `offered` arguments that it takes."""
        with as_plugin():
            return await self.hooks.call(hook, offered)

    def expect_no_secret(self, places: Mapping[str, Sequence[object]]) -> None:
        """Look for secrets in each named place, and in the reprs of the object and its config."""
        for place, values in {**places, "a repr": [self.object, self.config]}.items():
            for text in (show(value) for value in values for show in (str, repr)):
                hidden = self.host.redact(text)
                expect(hidden == text, f"a secret appears in {place}: {hidden:.600}")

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


class Conformance(ABC):
    """The base of each suite. Async tests that a subclass adds run on asyncio, with no marker.

    Attributes:
        plugin: The name of the plugin's entry point. A module also works, but leaves discovery unchecked.
        patience: Seconds to wait for anything that should happen.
    """

    pytestmark: ClassVar[Any] = [pytest.mark.anyio, pytest.mark.timeout(CHECK_TIMEOUT)]
    kind: ClassVar[Kind]
    plugin: ClassVar[Any]
    patience: ClassVar[float] = PATIENCE

    @pytest.fixture
    def anyio_backend(self) -> str:
        return "asyncio"

    @abstractmethod
    def open_settings(self) -> AbstractAsyncContextManager[Mapping[str, Any]]:
        """Give the plugin's settings, with whatever they point to running meanwhile."""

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
        with as_plugin():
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

    @check
    async def test_create_opens_nothing(self) -> None:
        """`create` returns an object with the right hooks, and does no I/O.

        Change each line that is named, and move connections and tasks to `start`.
        """
        async with self.open_settings() as settings:
            with watch_resources() as resources:
                self.create(settings)
                expect(not resources.still_open(), f"`create` opened {resources.still_open()}")

    @check
    async def test_annotations_fit_the_hooks(self) -> None:
        """No hook is annotated with a type that it is never given, or must never return.

        Change each line that is named, and any code that relies on the wrong type.
        """
        async with self.open_settings() as settings:
            warnings = [*self.load().hooks.warnings, *self.create(settings).hooks.warnings]
        expect(not warnings, "\n".join(warnings))
