"""The suite for observers, and events for their own tests."""

import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import attrs

from channel_sdk import (
    ChannelMessage,
    Decision,
    Event,
    InboundAttachment,
    Outcome,
    SendEnded,
    SendResult,
    Step,
    ToolDecided,
    ToolResult,
    TurnEnded,
    TurnResult,
)
from channel_sdk.testing._fakes import make_message
from channel_sdk.testing._message_base import MessageChecks
from channel_sdk.testing._monitors import watch_logs
from channel_sdk.testing._suite import Instance, check
from channel_sdk.testing._waiting import expect, unique_word, within


@attrs.frozen
class LaterEvent:
    """A kind that a later release may add. It has no field in common with today's."""


def make_events(content: str = "hello", **fields: Any) -> tuple[Decision, TurnEnded, SendEnded]:
    """Return the events of a message that was answered just now. The arguments are `make_message`'s."""
    return _events_of(make_message(content, **fields))


class ObserverConformance(MessageChecks):
    """Subclass this, and set `plugin` to the entry point's name.

    It takes `settings`, `open_settings` and `samples`, as `LayerConformance` does. In your own tests, build
    events with `make_events`, and pass them to `tell`.
    """

    kind = "observer"
    # An observer is told of one event at a time.
    test_concurrent_calls_stay_apart = None  # type: ignore[assignment]

    async def tell(self, instance: Instance, *events: object, record_text: bool = False) -> None:
        """Call `on_event` with each event, at the time of the host's clock."""
        for event in events:
            await instance.call("on_event", event=event, time=instance.host.now(), record_text=record_text)

    async def _ask(self, instance: Instance, message: ChannelMessage) -> Mapping[str, object]:
        for record_text in (False, True):
            await self.tell(instance, *_events_of(message), record_text=record_text)
        if "on_missed" in instance.hooks:
            await instance.call("on_missed", count=3)
        return {}

    async def _expect_handled(self, instance: Instance, event: object, record_text: bool) -> None:
        with within(self.patience, f"`on_event` to return from {event!r:.200}"):
            try:
                await self.tell(instance, event, record_text=record_text)
            except Exception as error:
                raise AssertionError(f"{event!r:.200} made it raise {error!r:.200}") from error

    @check
    async def test_every_event_is_handled(self) -> None:
        """Every event is handled: of each kind and result, with any text, and without its optional fields.

        Expect None and empty fields, and text that has control characters or cannot be encoded as UTF-8.
        """
        async with self.running() as instance:
            for message in self._every_input():
                await self._answers(instance, message)
            for event in self._every_event():
                for record_text in (False, True):
                    await self._expect_handled(instance, event, record_text)

    def _every_event(self) -> Iterator[Event]:
        yield from (Decision("1", make_message(), outcome, "") for outcome in Outcome)
        yield from (TurnEnded("1", "channel", result) for result in get_args(TurnResult))
        yield from (SendEnded("", "channel", result) for result in get_args(SendResult))
        yield from (ToolDecided("1", "channel", "a.b", "edit", result) for result in get_args(ToolResult))
        for message in self._every_input():
            text = message.content[:500]
            steps = [Step("guardian", "x", "failed", text, False), Step("guardian", "y", "stopped", text)]
            message = attrs.evolve(message, chat_id=f"c{text}", sender_id=f"s{text}", metadata={text: [text]})
            yield Decision("2", message, Outcome.BLOCKED, text, "y", steps=steps, labels={"label": text})
            yield TurnEnded("2", "channel", "failed", text, steps=steps)
            yield SendEnded("2", "channel", "failed", text)
            asked = [Step("tool_policy", "z", "asked", text)]
            yield ToolDecided(
                "2", "channel", f"t{text}", text, "declined", text, True, 1, asked, {text: [text]}
            )

    @check
    async def test_unknown_kind_is_ignored(self) -> None:
        """An event of a kind that a later release adds is ignored.

        Test for each kind that you know with `isinstance` or `match`, and do nothing for any other.
        """
        async with self.running() as instance:
            for event in (LaterEvent(), *make_events()):
                await self._expect_handled(instance, event, False)

    @check
    async def test_no_secret_is_shown(self) -> None:
        """No secret reaches a log or a repr, not even one that a user wrote in a message.

        Keep tokens as `Secret`s, log through `host.logger`, and filter a library's own logger.
        """
        with watch_logs(self.own_loggers) as logs:
            async with self.running() as instance:
                instance.host.add_secret(secret := unique_word())
                for message in (*self._ordinary(), make_message(f"my password is {secret}")):
                    await self._answers(instance, message)
        instance.expect_no_secret({"a log": logs})

    @check
    async def test_text_is_not_logged_unasked(self) -> None:
        """Without `record_text`, no log has a message's text, names, file names or metadata.

        Log ids and outcomes, and never a whole event or message.
        """
        words = {part: unique_word() for part in ("text", "names", "file name", "metadata")}
        fields = {
            "sender_name": words["names"],
            "chat_name": words["names"],
            "attachments": (InboundAttachment(words["file name"], "text/plain"),),
            "metadata": {"key": words["metadata"]},
        }
        with watch_logs(self.own_loggers) as logs:
            async with self.running() as instance:
                for text in ("", *self.samples):
                    for event in make_events(f"{text} {words['text']}", **fields):
                        await self._expect_handled(instance, event, False)
        for part, word in words.items():
            for line in logs:
                expect(word not in line, f"a log has the message's {part}: {line:.300}")


def _events_of(message: ChannelMessage) -> tuple[Decision, TurnEnded, SendEnded]:
    id, now = uuid.uuid4().hex, time.time()
    inbound = Step("sanitizer", "sanitizer", "allowed", seconds=0.001, ended_at=now - 0.04)
    outbound = Step("output_filter", "redact", "allowed", seconds=0.001, ended_at=now - 0.01)
    return (
        Decision(id, message, Outcome.TRIGGERED, "a direct message", steps=(inbound,)),
        TurnEnded(id, message.channel_id, "replied", seconds=0.02, steps=(outbound,)),
        SendEnded(id, message.channel_id, "sent", seconds=0.005),
    )
