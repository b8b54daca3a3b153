"""A channel between a driver and a stand-in for the router."""

import json
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anyio
import attrs

from channel_sdk import (
    ChannelManifest,
    ChannelMessage,
    FatalError,
    InboundMessage,
    Json,
    PermanentError,
    Piece,
    Quote,
    TemporaryError,
    WebhookRequest,
    WebhookResponse,
    split_message,
)
from channel_sdk.hosting import emit_fault, quote_fault
from channel_sdk.testing._driver import Driver, Place, Said, Seen, WebhookDriver
from channel_sdk.testing._driver_errors import call_driver, driver_failure, in_driver
from channel_sdk.testing._fakes import FakeHost, make_message
from channel_sdk.testing._suite import Instance, sole_cause
from channel_sdk.testing._tracebacks import unless_skipped
from channel_sdk.testing._waiting import Background, WaitTimedOut, eventually, expect, unique_word, within

__tracebackhide__ = unless_skipped

#: The router's limit for a channel that declares none and is not in its table.
FALLBACK_LENGTH = 2_000


class RunFailed(AssertionError):
    """`run` raised something after which the router would create the channel afresh."""


@attrs.frozen
class Commit:
    """What one call of `emit` stored."""

    messages: tuple[ChannelMessage, ...]
    values: Mapping[str, Json]
    ttl: float | None


class Bench:
    """Runs a channel as the router does. Its host, and so its storage, outlasts each `serving`.

    Its `emit` refuses what the router's does.

    Attributes:
        driver: The platform's side.
        host: The channel's `FakeHost`.
        instance: The channel, as the last `serving` created it.
        manifest: The channel's manifest.
        patience: Seconds to wait for anything that should happen.
        emitted: Every message that was emitted, as the store would return it.
        commits: The `messages`, `values` and `ttl` of every call of `emit` that returned.
        store: Awaited in `emit`, between listing the messages and setting the values. Replace it to simulate
            a slow or failing store.
    """

    instance: Instance

    def __init__(
        self,
        driver: Driver,
        manifest: ChannelManifest,
        create: Callable[[Mapping[str, Any], FakeHost], Instance],
        patience: float,
    ) -> None:
        self.driver = driver
        self.manifest = manifest
        self.patience = patience
        self.host = FakeHost()
        self.emitted: list[ChannelMessage] = []
        self.commits: list[Commit] = []
        self.store: Callable[[], Awaitable[object]] = anyio.lowlevel.checkpoint
        self._create = create
        self._faults: list[str] = []
        self._last_status = 200
        if isinstance(driver, WebhookDriver):
            driver.deliver = self.deliver

    @asynccontextmanager
    async def serving(self, *, wait: bool = True, **settings: Any) -> AsyncIterator[None]:
        """Create, start and run the channel afresh; then cancel and stop it. `wait` is until it listens."""
        self.instance = self._create({**self.driver.settings, **settings}, self.host)
        async with self.instance.started(self.patience):
            run = Background(self._run)
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(run.finish)
                    if wait:
                        await self.wait_until_listening()
                    yield
                    tasks.cancel_scope.cancel()
            except BaseExceptionGroup as group:
                cause = sole_cause(group)
                raise cause from cause.__cause__
            finally:
                await run.cancel(self.patience, "`run`")

    async def _run(self) -> None:
        try:
            if "run" in self.instance.hooks:
                await self.instance.call("run", emit=self._emit)
        except Exception as error:
            cause = sole_cause(error)
            if isinstance(cause, FatalError):
                raise cause from None
            raise RunFailed(f"`run` raised {type(cause).__name__}: {cause}") from error

    async def _emit(
        self, *messages: InboundMessage, values: Mapping[str, Json] | None = None, ttl: float | None = None
    ) -> None:
        if fault := emit_fault(messages, values, ttl):
            self._faults.append(fault)
            raise ValueError(fault)
        commit = Commit(tuple(map(self._accepted, messages)), _through_json(dict(values or {})), ttl)
        self.emitted += commit.messages
        # Values alone are like `storage.set`. Delaying them too would keep the next message from a test.
        await (self.store() if messages else anyio.lowlevel.checkpoint())
        for key, value in commit.values.items():
            self.host.storage.write(key, value, ttl)
        self.commits.append(commit)

    def _accepted(self, message: InboundMessage) -> ChannelMessage:
        fields = {field.name: getattr(message, field.name) for field in attrs.fields(InboundMessage)}
        fields["metadata"] = _through_json(dict(message.metadata))
        fields["attachments"] = tuple(attrs.evolve(f, ref=_through_json(f.ref)) for f in message.attachments)
        if quote := message.quoted:
            files = tuple(attrs.evolve(f, ref=_through_json(f.ref)) for f in quote.attachments)
            fields["quoted"] = attrs.evolve(quote, attachments=files)
        return make_message(**fields, channel_id=self.host.id)

    async def wait_until_listening(self) -> None:
        """Wait until a message would reach the channel."""
        wait = self.driver.wait_until_listening
        # If the driver's own wait runs out first, it is still the channel that does not listen.
        with within(self.patience, "the channel to listen"), in_driver(wait, WaitTimedOut, TimeoutError):
            await wait()

    async def deliver(self, request: WebhookRequest) -> WebhookResponse:
        """Pass a request to the channel's `handle_webhook`."""
        response = await self.call("handle_webhook", request=request, emit=self._emit)
        if not isinstance(response, WebhookResponse):
            raise AssertionError(f"`handle_webhook` returned {type(response).__name__}")
        self._last_status = response.status
        return response

    async def call(self, hook: str, **offered: Any) -> Any:
        """Await a hook with those of the `offered` arguments that it takes."""
        with within(self.patience, f"`{hook}` to return"):
            return await self.instance.call(hook, **offered)

    def place(self, preferred: Place = "dm") -> Place:
        """Return a kind of chat that the platform has."""
        if "groups" in self.driver.lacks:
            return "dm"
        return "group" if "dms" in self.driver.lacks else preferred

    async def say(self, text: str, place: Place | None = None, **options: Any) -> Said:
        """Post a message that reaches the bot: with a mention, where no other message does."""
        place = place or self.place()
        needs_mention = place != "dm" and "idle_talk" in self.driver.lacks
        self._last_status = 200
        said = await call_driver(self.driver.say, text, place=place, **{"mention": needs_mention, **options})
        # A driver that ignores `place` would pass the checks of threads without testing any.
        if place == "thread" and isinstance(said, Said) and said.thread_id is None:
            found = "`say` gave no `thread_id` for a thread: give one, or `lacks = {'threads': REASON}`"
            raise driver_failure(found, self.driver.say)
        return said

    def emitted_with(self, word: str) -> list[ChannelMessage]:
        """Return the emitted messages that contain `word`."""
        expect(not self._faults, f"`emit` refused a message: {'; '.join(self._faults)}")
        return [message for message in self.emitted if word in message.content]

    async def arrival(self, word: str) -> ChannelMessage:
        """Wait for a message that contains `word` to be emitted, and return it."""
        return await self._first(lambda: self.emitted_with(word), "the message to be emitted")

    async def _first(self, look: Callable[[], list[ChannelMessage]], what: str) -> ChannelMessage:
        # Otherwise one wrong signature would make every check wait out its patience, and name no cause.
        if not look() and self._last_status in (401, 403):
            raise AssertionError(
                f"`handle_webhook` answered the driver's request with {self._last_status}. The two must"
                " agree on the signature, and the names in `request.headers` are in lower case"
            )
        return (await eventually(look, what, self.patience))[0]

    async def hear(self, place: Place | None = None, **options: Any) -> ChannelMessage:
        """Post a new message, and return the message that the channel makes of it."""
        await self.say(word := unique_word(), place, **options)
        return await self.arrival(word)

    async def hear_file(self) -> ChannelMessage:
        """Post the driver's sample file, and return the message that carries it."""
        await self.say(unique_word(), file=self.driver.sample_file)
        return await self._first(lambda: [m for m in self.emitted_with("") if m.attachments], "an attachment")

    async def fetch(self, message: ChannelMessage, message_id: str | None) -> Quote | None:
        """Ask `fetch_message`, if the channel has it, for a message that `message` refers to."""
        if "fetch_message" not in self.instance.hooks or not message_id:
            return None
        found: Quote | None = await self.call(
            "fetch_message", chat_id=message.chat_id, message_id=message_id, message=message
        )
        fault = None if found is None else quote_fault(found)
        expect(not fault, f"`fetch_message` gave a bad answer: {fault}")
        return found

    async def quote_of(self, message: ChannelMessage) -> Quote | None:
        """Return what `message` quotes, fetched if the event had only its id."""
        quote = message.quoted
        if quote and not (quote.content or quote.attachments):
            return await self.fetch(message, quote.id)
        return quote

    async def limit(self, message: ChannelMessage) -> int:
        """Return the length limit for a reply to `message`."""
        if "reply_limits" in self.instance.hooks:
            limits = await self.call("reply_limits", **self.address(message))
            if limits and limits.max_message_length:
                return int(limits.max_message_length)
        return self.manifest.max_message_length or FALLBACK_LENGTH

    async def render(self, message: ChannelMessage, markdown: str) -> list[Piece]:
        """Return the pieces that the router would make of a reply to `message`."""
        limit, unit = await self.limit(message), self.manifest.length_unit
        if self.manifest.markup:
            return self.manifest.markup.render(markdown, limit, unit)
        return [Piece(text) for text in split_message(markdown, limit, unit)]

    def address(self, message: ChannelMessage) -> dict[str, Any]:
        """Return what every sending hook is offered for an answer to `message`."""
        message = attrs.evolve(message, id=message.replaces or message.id, replaces=None)
        return {
            "chat_id": message.chat_id,
            "thread_id": message.thread_id,
            "reply_to": attrs.evolve(message, content="", attachments=(), quoted=None),
            "idempotency_key": str(uuid.uuid4()),
            "choices": (),
        }

    async def send(self, hook: str, message: ChannelMessage, **offered: Any) -> Any:
        """Call a sending hook, and retry for as long as it raises an error with `retry_after`."""
        offered = self.address(message) | offered
        with within(self.patience, f"`{hook}` to succeed"):
            while True:
                try:
                    return await self.instance.call(hook, **offered)
                except TemporaryError as error:
                    if error.retry_after is None:
                        raise
                    await anyio.sleep(error.retry_after)

    async def reply(self, message: ChannelMessage, *texts: str) -> None:
        """Render and split Markdown texts, and send all their pieces as one answer to `message`."""
        pieces = [piece for text in texts for piece in await self.render(message, text)]
        if "send_messages" in self.instance.hooks:
            await self.send("send_messages", message, texts=[piece.text for piece in pieces])
            return
        for piece in pieces:
            sent = await self.send("send_message", message, **attrs.asdict(piece))
            expect(isinstance(sent, str | None), f"`send_message` returned {type(sent).__name__}, not text")

    async def send_to_missing_chat(self) -> PermanentError | None:
        """Send to the driver's missing chat, and return the refusal."""
        nowhere = make_message(chat_id=self.driver.missing_chat_id)
        try:
            await self.send("send_message", nowhere, reply_to=None, text="hello", plain_text="hello")
        except PermanentError as error:
            return error
        return None

    async def shown(self, message: ChannelMessage, word: str) -> Sequence[Seen]:
        """Return what the bot has posted in the chat of `message`, once `word` is there."""
        return await self.wait_for(message, lambda seen: any(word in each.text for each in seen))

    async def wait_for(
        self, message: ChannelMessage, condition: Callable[[Sequence[Seen]], object]
    ) -> Sequence[Seen]:
        """Return what the bot has posted in the chat of `message`, once that meets `condition`."""
        with in_driver(self.driver.seen, WaitTimedOut):
            return await self.driver.wait_for(message.chat_id, condition, self.patience)

    async def converse(self) -> ChannelMessage:
        """Receive a message, answer it, and wait for the answer to arrive."""
        message = await self.hear()
        await self.reply(message, word := unique_word())
        await self.shown(message, word)
        return message


def _through_json(value: object) -> Any:
    return json.loads(json.dumps(value))
