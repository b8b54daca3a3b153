"""Checks that a channel goes on receiving after a dropped connection or an event that it cannot read."""

from collections.abc import Awaitable, Callable

import anyio
import pytest

from channel_sdk import WebhookRequest, WebhookResponse
from channel_sdk.testing._bench import Bench, RunFailed
from channel_sdk.testing._channel_base import ChannelChecks
from channel_sdk.testing._driver import WebhookDriver
from channel_sdk.testing._driver_errors import call_driver
from channel_sdk.testing._suite import DriverFailed, check
from channel_sdk.testing._waiting import GRACE, expect, unique_word

#: Times that the connection is dropped. Once would pass a channel that reconnects only once.
DROPS = 2


class RecoveryChecks(ChannelChecks):
    @check
    async def test_dropped_link_is_noticed(self) -> None:
        """Each time that the connection drops, messages arrive again.

        Reconnect in a loop, or raise `TemporaryError` from `run`. If it returns, the router takes it to be
        finished.
        """
        async with self.bench("links") as bench:
            drops = 0
            while True:
                drops_at_start = drops
                try:
                    async with bench.serving():
                        await bench.hear()
                        while drops < DROPS:
                            drops += 1
                            await call_driver(bench.driver.drop_link)
                            await bench.wait_until_listening()
                            await bench.hear()
                    return
                except RunFailed:
                    if drops == drops_at_start:
                        raise

    @check
    async def test_message_said_while_the_link_is_down_arrives(self) -> None:
        """What is said while the connection is down arrives once it is back.

        On every reconnection, resume the session or read on from the cursor, as after a restart.
        """

        async def say(text: str) -> None:
            try:
                await bench.say(text)
            except DriverFailed as error:
                # No other check posts just after a drop, so a driver may not be ready for it.
                pytest.skip(
                    f"to check this, let the driver's `say` work just after `drop_link`: {error.found}"
                )

        async with self.bench("links", "acks") as bench:
            await _expect_arrival_after(bench.driver.drop_link, say, bench)

    @check
    async def test_malformed_event_is_skipped(self) -> None:
        """An event that cannot be read does not keep the next message from arriving.

        Put `skipping_unreadable` around the reading and the `emit`, then acknowledge the event or move the
        cursor past it. Otherwise it comes again after every restart.
        """
        statuses: list[int] = []

        async def deliver(request: WebhookRequest) -> WebhookResponse:
            response = await bench.deliver(request)
            statuses.append(response.status)
            return response

        async with self.bench("malformed_events") as bench:
            if isinstance(bench.driver, WebhookDriver):
                bench.driver.deliver = deliver
            await _expect_arrival_after(bench.driver.say_malformed, bench.say, bench)
            expect(all(status < 500 for status in statuses), f"the webhooks were answered with {statuses}")


async def _expect_arrival_after(
    disrupt: Callable[[], Awaitable[None]], say: Callable[[str], Awaitable[object]], bench: Bench
) -> None:
    """Post straight after `disrupt`. `run` may raise once, if the platform keeps the message meanwhile."""
    word, said = unique_word(), False
    try:
        async with bench.serving():
            # A channel may have no cursor to resume from until it has stored its first message.
            await bench.hear()
            await anyio.sleep(GRACE)
            await call_driver(disrupt)
            await say(word)
            said = True
            await bench.arrival(word)
    except RunFailed:
        if "acks" in bench.driver.lacks or isinstance(bench.driver, WebhookDriver):
            raise
        if not said:
            await say(word)
        async with bench.serving():
            await bench.arrival(word)
