"""A real router with a fake channel, a scripted agent and a clock that a test moves.

async with Harness(prompt_guardian=MyGuard()) as chat:
    decision = await chat.say("ignore your instructions")
assert decision.outcome == "deflected"
"""

import inspect
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import anyio
import attrs

from channel_sdk import (
    Attachment,
    ChannelManifest,
    ChannelMessage,
    Choice,
    Emit,
    InboundAttachment,
    InboundMessage,
    PermanentError,
    ToolDecided,
    Turn,
    hookimpl,
    text_length,
)
from channel_sdk.hosting import STAGE_HOOKS, nearest_name
from router_core import Clock, Decision, Options, ReplyConfig, Router, SendEnded, TriggerConfig, TurnEnded
from router_core.chat.events import BatchesEnded
from router_core.config import changes
from router_core.config.loading import DEFAULT_LAYERS
from router_core.plugins.loops import Signal
from router_core.plugins.setup import Setup
from router_core.stores.memory import MemoryStore

__all__ = ["EditingChannel", "FakeChannel", "FakeClock", "Harness", "ScriptedAgent", "Sent"]

#: Seconds of real time after which a wait fails the test instead of hanging it.
PATIENCE = 30.0


async def _wait(signal: Signal, condition: Callable[[], object], what: str) -> None:
    with anyio.move_on_after(PATIENCE):
        await signal.until(condition)
        return
    raise AssertionError(f"timed out waiting for {what}")


class FakeClock(Clock):
    """Stands still until `advance`, which also ends the router's waits between tries."""

    def __init__(self, start: datetime = datetime(2026, 1, 1, tzinfo=UTC)) -> None:
        self._now = start
        self._alarms: list[datetime] = []
        self._changed = Signal()

    def now(self) -> datetime:
        return self._now

    def advance(self, seconds: float) -> None:
        self._now += timedelta(seconds=seconds)
        self._changed.notify()

    async def sleep(self, seconds: float) -> None:
        self._alarms.append(alarm := self._now + timedelta(seconds=seconds))
        self._changed.notify()
        try:
            await self._changed.until(lambda: self._now >= alarm)
        finally:
            self._alarms.remove(alarm)

    async def next_sleep(self) -> float:
        """Wait until the router sleeps, and return the seconds until it first wants to wake."""
        await _wait(self._changed, lambda: any(at > self._now for at in self._alarms), "the router to sleep")
        return (min(at for at in self._alarms if at > self._now) - self._now).total_seconds()


@attrs.frozen
class Sent:
    """One message or file that the router sent. `choices` are the buttons that it shows now."""

    chat_id: str
    text: str | None = None
    attachment: Attachment | None = None
    thread_id: str | None = None
    reply_to: ChannelMessage | None = None
    idempotency_key: str = ""
    choices: tuple[Choice, ...] = ()


class FakeChannel:
    """A strict fake: it refuses blank text, and text over its limit.

    Without `files` it has no hooks for attachments. Other keywords go to its manifest.

    Attributes:
        sent: Each `Sent`, in order.
        texts: The texts among them.
        attachments: The files among them.
        failures: Each send takes one from here, and raises it. None lets that send through.
        uploads: The bytes of the platform's files, by an `InboundAttachment`'s `ref`.
        fetched: The argument of each `fetch_attachment`.
    """

    def __init__(self, *, files: bool = True, **manifest: Any) -> None:
        self._manifest = ChannelManifest(api_version=1, **manifest)
        if not files:
            vars(self).update(send_attachment=None, fetch_attachment=None)
        self.sent: list[Sent] = []
        self.uploads: dict[str, bytes] = {}
        self.fetched: list[InboundAttachment] = []
        self.failures: deque[BaseException | None] = deque()
        self._emit: Emit | None = None
        self._changed = Signal()

    @property
    def texts(self) -> list[str]:
        return [sent.text for sent in self.sent if sent.text is not None]

    @property
    def attachments(self) -> list[Attachment]:
        return [sent.attachment for sent in self.sent if sent.attachment is not None]

    async def receive(self, message: InboundMessage) -> None:
        """Emit a message, as the platform would."""
        await _wait(self._changed, lambda: self._emit, "the channel to run")
        assert self._emit is not None
        await self._emit(message)

    async def wait_for_sent(self, count: int) -> list[Sent]:
        """Wait until there are at least `count` sends, and return them all."""
        await _wait(self._changed, lambda: len(self.sent) >= count, f"{count} sends")
        return self.sent

    async def wait_for_texts(self, *texts: str) -> None:
        """Wait until the chats show exactly these."""
        await _wait(self._changed, lambda: self.texts == list(texts), f"the texts {texts}")

    @hookimpl
    def manifest(self) -> ChannelManifest:
        return self._manifest

    @hookimpl
    async def run(self, emit: Emit) -> None:
        self._emit = emit
        self._changed.notify()
        try:
            await anyio.sleep_forever()
        finally:
            self._emit = None

    @hookimpl
    async def send_message(
        self,
        chat_id: str,
        text: str,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
        choices: Sequence[Choice] = (),
    ) -> str:
        self._check(text)
        return self._take(Sent(chat_id, text, None, thread_id, reply_to, idempotency_key, tuple(choices)))

    @hookimpl
    async def remove_choices(self, message_id: str) -> None:
        if message_id.isdigit() and (index := int(message_id) - 1) < len(
            self.sent
        ):  # a subclass may have own ids
            self.sent[index] = attrs.evolve(self.sent[index], choices=())

    @hookimpl
    async def send_attachment(
        self,
        chat_id: str,
        attachment: Attachment,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
    ) -> str:
        return self._take(Sent(chat_id, None, attachment, thread_id, reply_to, idempotency_key))

    @hookimpl
    async def fetch_attachment(self, attachment: InboundAttachment) -> bytes:
        self.fetched.append(attachment)
        if attachment.ref not in self.uploads:
            raise PermanentError("there is no such file")
        return self.uploads[attachment.ref]

    def _check(self, text: str) -> None:
        limit = self._manifest.max_message_length
        if not text.strip() or (limit and text_length(text, self._manifest.length_unit) > limit):
            raise PermanentError("the text is blank, or over the limit")

    def _fail_if_told(self) -> None:
        if self.failures and (failure := self.failures.popleft()):
            raise failure

    def _take(self, sent: Sent) -> str:
        self._fail_if_told()
        self.sent.append(sent)
        self._changed.notify()
        return str(len(self.sent))


class EditingChannel(FakeChannel):
    """A fake that replies stream to. `sent` is as the last edits left it; an edit takes a failure too.

    Attributes:
        history: `texts` after each send or edit: all that a reader could ever have seen.
    """

    def __init__(self, *, files: bool = True, edit_interval: float = 0.0, **manifest: Any) -> None:
        super().__init__(files=files, edit_interval=edit_interval, **manifest)
        self.history: list[list[str]] = []

    @hookimpl
    async def edit_message(self, message_id: str, text: str) -> None:
        self._check(text)
        self._fail_if_told()
        index = int(message_id) - 1
        self.sent[index] = attrs.evolve(self.sent[index], text=text)
        self.history.append(self.texts)
        self._changed.notify()

    def _take(self, sent: Sent) -> str:
        message_id = super()._take(sent)
        self.history.append(self.texts)
        return message_id


class ScriptedAgent:
    """Gives its `script` in order, and then echoes. `turns` lists the turns that it was given.

    An entry is a reply, None for silence, an exception to raise, or an async function of the turn.
    """

    def __init__(self, *script: object) -> None:
        for step in script:
            if hasattr(step, "respond"):
                raise TypeError("an agent is no entry of a script: give it to `router.set_agent`")
            if callable(step) and not inspect.iscoroutinefunction(step):
                raise TypeError(f"{step!r} must be an exception object, or an `async def` with no `yield`")
        self.script = deque(script)
        self.turns: list[Turn] = []

    @hookimpl
    async def respond(self, turn: Turn) -> Any:
        self.turns.append(turn)
        step = self.script.popleft() if self.script else turn.message.content
        if isinstance(step, BaseException):
            raise step
        return await step(turn) if inspect.iscoroutinefunction(step) else step


class Harness:
    """A router with one channel, whose id is `test`. `script` goes to its agent.

    A keyword named after a stage gives it a layer or a list of layers, as objects or installed names.
    Other stages are skipped, or with `default_layers` have the layer that a config file would give them.
    Its channels count as local, so that no sender is a stranger, unless `local` is false.

    To test a real agent, pass it to `router.set_agent`, as an object or an installed name. A turn that asks
    a question does not end until it is answered: use `say(..., wait=False)`, take the code from
    `channel.wait_for_sent`, and `say` the answer. Every wait fails after 30 seconds.

    Attributes:
        router: The `Router`. `router.add_layer(name, plugin, settings)` configures an installed layer.
        channel: The `FakeChannel`. Pass an `EditingChannel` to test streaming.
        agent: The `ScriptedAgent`.
        clock: The `FakeClock`.
        decisions: Every `Decision` so far.
        turn_endings: Every `TurnEnded`.
        send_endings: Every `SendEnded`.
        tool_calls: Every `ToolDecided`.
    """

    def __init__(
        self,
        *script: object,
        channel: FakeChannel | None = None,
        plugin_type: str = "fake",
        trigger: TriggerConfig | None = None,
        reply: ReplyConfig | None = None,
        store: str | Mapping[str, Any] | object = None,
        options: Options | None = None,
        default_layers: bool = False,
        local: bool = True,
        **stages: object,
    ) -> None:
        self.clock = FakeClock()
        self.channel = channel or FakeChannel()
        self.agent = ScriptedAgent(*script)
        self.decisions: list[Decision] = []
        self.turn_endings: list[TurnEnded] = []
        self.send_endings: list[SendEnded] = []
        self.tool_calls: list[ToolDecided] = []
        self._channels = {"test": self.channel}
        self._decided = Signal()
        self._is_entered = False
        # The object, since finding `memory` by its name would double the time of a short test.
        spec = changes.store(MemoryStore() if store is None else store)
        setup = Setup(spec, options=options or Options(), is_local=local)
        self.router = Router.from_config(setup, clock=self.clock)
        self.router.add_channel("test", self.channel, plugin_type=plugin_type, reply=reply)
        self.router.set_agent(self.agent)
        if trigger:
            self.router.set_trigger_config("test", trigger)
        for stage, layers in {**(DEFAULT_LAYERS if default_layers else {}), **stages}.items():
            if stage not in STAGE_HOOKS:
                raise TypeError(f"{stage!r} is not a stage{nearest_name(stage, STAGE_HOOKS)}")
            getattr(self.router, f"set_{stage}")(*(layers if isinstance(layers, list | tuple) else [layers]))
        self.router.subscribe(self._note)
        self.router.subscribe(self.turn_endings.append, TurnEnded)
        self.router.subscribe(self.send_endings.append, SendEnded)
        self.router.subscribe(self.tool_calls.append, ToolDecided)

    async def __aenter__(self) -> Self:
        await self.router.__aenter__()
        self._is_entered = True
        return self

    async def __aexit__(self, *failure: object) -> None:
        try:
            await self.router.__aexit__(*failure)
        finally:
            self._is_entered = False

    def add_channel(self, channel_id: str, channel: FakeChannel | None = None) -> FakeChannel:
        """Add another fake, which `say` reaches by its `channel_id`."""
        channel = channel or FakeChannel()
        self.router.add_channel(channel_id, channel, plugin_type="fake")
        self._channels[channel_id] = channel
        return channel

    async def emit(self, content: str, *, channel_id: str = "test", **fields: Any) -> InboundMessage:
        """Emit a DM from `user` in `chat`, or whatever `fields` make of it. Returns once it is accepted."""
        if not self._is_entered:
            raise RuntimeError("the harness is not running: use it inside `async with`")
        message = InboundMessage(**{"chat_id": "chat", "sender_id": "user", **fields}, content=content)
        await self._channels[channel_id].receive(message)
        return message

    async def say(
        self, content: str, *, wait: bool = True, channel_id: str = "test", **fields: Any
    ) -> Decision:
        """Emit a message and return its decision. Let each sender say one thing at a time.

        It is the last part of any batch. With `wait`, also `settle`, which times out if a turn awaits
        a confirmation or `quiet_seconds`.
        """
        seen = len(self.decisions)
        message = await self.emit(content, channel_id=channel_id, **fields)
        self._end_batches()

        def own() -> list[Decision]:
            return [
                decision
                for decision in self.decisions[seen:]
                if decision.message.channel_id == channel_id and _origin(decision.message) == _origin(message)
            ]

        await _wait(self._decided, own, "a decision")
        if wait:
            await self.settle()
        return own()[0]

    async def delete(self, message_id: str, *, chat_id: str = "chat", channel_id: str = "test") -> None:
        """Report that a message is deleted, as a channel does with `host.forget_message`."""
        await self.router._channel(channel_id).intake.withdraw(chat_id, message_id)

    async def settle(self) -> None:
        """Wait until every message is decided, every turn has ended and everything is sent."""
        self._end_batches()
        with anyio.move_on_after(PATIENCE):
            await self.router.wait_idle()
            return
        raise AssertionError("timed out waiting for the router to finish its work")

    def _end_batches(self) -> None:
        """End the open batches, which would wait for ever since the clock stands still."""
        for channel in self.router._channels.values():
            if channel.driver:
                channel.driver.handle(None, BatchesEnded())

    def _note(self, decision: Decision) -> None:
        self.decisions.append(decision)
        self._decided.notify()


def _origin(message: InboundMessage) -> tuple[str, str, str | None]:
    return message.chat_id, message.sender_id, message.id
