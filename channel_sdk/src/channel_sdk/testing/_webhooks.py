"""Checks of a channel's `handle_webhook`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import cast

import anyio
import attrs

from channel_sdk import TemporaryError, WebhookRequest, WebhookResponse
from channel_sdk.testing._bench import Bench
from channel_sdk.testing._channel_base import ChannelChecks, expect_fields
from channel_sdk.testing._driver import WebhookDriver
from channel_sdk.testing._driver_errors import call_driver, driver_failure, in_driver
from channel_sdk.testing._suite import check
from channel_sdk.testing._waiting import GRACE, expect, unique_word


class WebhookChecks(ChannelChecks):
    @asynccontextmanager
    async def _webhooks(self, *features: str) -> AsyncIterator[tuple[Bench, WebhookDriver]]:
        async with self.running("webhooks", *features, hook="handle_webhook") as bench:
            yield bench, cast(WebhookDriver, bench.driver)

    @check
    async def test_unsigned_webhook_is_refused(self) -> None:
        """A request with no signature, or with one that is not even well-formed, is refused.

        Answer 401 before parsing. Compare bytes: `hmac.compare_digest` raises on text that is not ASCII.
        """
        async with self._webhooks() as (bench, driver):
            for signature in (None, "", "sïgnature"):
                await _expect_refusal(bench, _signed_with(driver.signature_header, signature))

    @check
    async def test_wrongly_signed_webhook_is_refused(self) -> None:
        """A request that was signed with another key is refused.

        Work out the signature yourself, compare with `hmac.compare_digest`, and answer 401.
        """
        async with self._webhooks() as (bench, driver):
            await _expect_refusal(bench, lambda request, _: _changed(request, driver.sign_wrongly))

    @check
    async def test_altered_webhook_is_refused(self) -> None:
        """A request whose body was changed after signing is refused.

        Check the signature over `request.body` as it is, never over parsed and rewritten JSON.
        """
        async with self._webhooks("signed_bodies") as (bench, _):
            await _expect_refusal(
                bench, lambda r, word: attrs.evolve(r, body=r.body.replace(word, word[::-1]))
            )
            await _expect_refusal(bench, lambda r, _: attrs.evolve(r, body=r.body + b" "))

    @check
    async def test_redelivered_webhook_keeps_its_id(self) -> None:
        """A request that comes twice is accepted twice, and the router can tell that it is one message.

        Take the message's `id` from the payload, so that it is the same each time.
        """
        async with self._webhooks() as (bench, driver):
            request = await _intercept(bench, word := unique_word())
            for each in (request, _changed(request, driver.redelivery)):
                _expect_accepted(await bench.deliver(each))
            await bench.arrival(word)
            ids = [(message.chat_id, message.id) for message in bench.emitted_with(word)]
            expect(len(ids) == 1 or (len(set(ids)) == 1 and ids[0][1] is not None), f"it came as {ids}")

    @check
    async def test_batched_webhook_is_emitted_whole(self) -> None:
        """Every message of a request is emitted, in order.

        Loop over all of the payload's entries.
        """
        async with self._webhooks("batches") as (bench, driver):
            words = [unique_word() for _ in range(3)]
            batch = await call_driver(driver.say_batch, words)
            emitted = [message.content.strip() for message in bench.emitted_with("")]
            expect(emitted == words, f"{words} came as {emitted}")
            for message, said in zip(bench.emitted, batch, strict=True):
                expect_fields(bench.driver, message, said)

    @check
    async def test_webhook_is_answered_after_emit_returns(self) -> None:
        """The platform gets its 200 only once the message is stored.

        Await `emit` inside `handle_webhook`, not in a task of its own.
        """
        stored = anyio.Event()

        async def store_slowly() -> None:
            await anyio.sleep(GRACE)
            stored.set()

        async with self._webhooks() as (bench, _):
            bench.store = store_slowly
            _expect_accepted(await bench.deliver(await _intercept(bench, unique_word())))
            expect(stored.is_set(), "the request was answered before `emit` had returned")

    @check
    async def test_webhook_fails_when_emit_raises(self) -> None:
        """If the message cannot be stored, the platform gets no 200, and its next try is taken.

        Let the error of `emit` pass, and do not remember the request as seen.
        """

        async def fail() -> None:
            raise TemporaryError("the store is failing")

        async with self._webhooks() as (bench, driver):
            request = await _intercept(bench, word := unique_word())
            working, bench.store = bench.store, fail
            with suppress(TemporaryError):
                status = (await bench.deliver(request)).status
                expect(status >= 500, f"the answer was {status}")
            bench.store = working
            bench.emitted.clear()
            _expect_accepted(await bench.deliver(_changed(request, driver.redelivery)))
            expect(bench.emitted_with(word), "the next try was not emitted")


#: Turns a genuine request, whose message is the given word, into one that must be refused.
_Forgery = Callable[[WebhookRequest, bytes], WebhookRequest]


def _signed_with(header: str, signature: str | None) -> _Forgery:
    def forge(request: WebhookRequest, _: bytes) -> WebhookRequest:
        headers = {**request.headers, header.lower(): signature}
        return attrs.evolve(request, headers={k: v for k, v in headers.items() if v is not None})

    return forge


def _changed(request: WebhookRequest, member: Callable[[WebhookRequest], WebhookRequest]) -> WebhookRequest:
    with in_driver(member):
        return member(request)


async def _intercept(bench: Bench, word: str) -> WebhookRequest:
    """Return the request that the platform makes for a message, and keep it from the channel."""
    requests: list[WebhookRequest] = []

    async def keep(request: WebhookRequest) -> WebhookResponse:
        requests.append(request)
        return WebhookResponse()

    driver = cast(WebhookDriver, bench.driver)
    driver.deliver = keep
    await bench.say(word)
    driver.deliver = bench.deliver
    if not requests:
        raise driver_failure("the driver's `say` did not await `deliver`", driver.say)
    return requests[-1]


async def _expect_refusal(bench: Bench, forge: _Forgery) -> None:
    genuine = await _intercept(bench, word := unique_word())
    bench.emitted.clear()
    status = (await bench.deliver(forge(genuine, word.encode()))).status
    expect(not bench.emitted, "its message was emitted")
    expect(400 <= status < 500, f"the answer was {status}")
    # Refusing everything would pass too, without this.
    _expect_accepted(await bench.deliver(genuine))
    await bench.arrival(word)


def _expect_accepted(response: WebhookResponse) -> None:
    expect(200 <= response.status < 300, f"a genuine request was answered with {response.status}")
