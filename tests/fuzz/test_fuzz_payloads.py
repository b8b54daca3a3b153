"""A running adapter gets a valid event of its fake with something changed, and then a valid one."""

import uuid
from contextlib import ExitStack, asynccontextmanager
from importlib import import_module

import anyio
import pytest
from fuzz_platforms import PLATFORMS, sample_events
from fuzz_rig import MUTATIONS, PLACES, Judge, fuzz, mutated
from hypothesis import note

from channel_sdk.testing import ChannelConformance

PATIENCE = 30


class Adapter:
    """Kept running from one example to the next, and started afresh after one that fails."""

    def __init__(self, name, portal):
        self._name, self._portal, self._exit = name, portal, ExitStack()
        self._bench = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._bench = None
        self._exit.close()  # raises what `run` raised

    def take(self, choice, mutations):
        """Return what the adapter emitted for the changed event."""
        if self._bench is None:
            self._exit.enter_context(self._portal.wrap_async_context_manager(self._running()))
        event, send = self._samples[choice % len(self._samples)]
        note(f"event: {(event := mutated(event, mutations))!a:.3000}")
        try:
            return self._portal.call(self._send_and_speak, send, event)
        except Exception:
            self.__exit__()
            raise

    @asynccontextmanager
    async def _running(self):
        class Suite(ChannelConformance):
            plugin = self._name
            open_driver = staticmethod(import_module(f"{self._name}_driver").open_driver)

        async def wake():
            self._changed.set()

        self._changed = anyio.Event()
        async with Suite().bench() as bench:
            try:
                async with bench.serving():
                    self._samples = await sample_events(self._name, bench)
                    self._bench, bench.store = bench, wake
                    yield
            finally:
                self._bench = None
                self._changed.set()
                bench.driver.fake.violations.clear()  # an adapter may ask about an id that was made up here

    async def _send_and_speak(self, send, event):
        bench, word = self._bench, uuid.uuid4().hex
        bench.emitted.clear()
        await send(event)
        await bench.say(word)
        with anyio.fail_after(PATIENCE):
            while not any(word in message.content for message in bench.emitted):
                assert self._bench, "the adapter has stopped"
                self._changed = anyio.Event()
                await self._changed.wait()
        return [message for message in bench.emitted if word not in message.content]


@pytest.mark.parametrize("name", PLATFORMS)
def test_a_malformed_event_is_skipped_or_valid_and_the_next_is_heard(name, portal):
    @fuzz(PLACES, MUTATIONS, share=0.5)
    def search(choice, mutations):
        for message in adapter.take(choice, mutations):
            judge.expect_valid(message)

    with Judge(portal) as judge, Adapter(name, portal) as adapter:
        search()
