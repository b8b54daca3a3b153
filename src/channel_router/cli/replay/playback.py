"""Playing a recording to a router on the recording's own time, and finding the outcome of each line."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

import anyio
import attrs

from channel_router.cli.opening import build_router
from channel_router.cli.replay.recording import Recorded
from channel_router.cli.stand_in import StandIn
from channel_sdk import AttachmentRefused, ChannelMessage, Turn
from router_core import Clock, Decision, Outcome, Step, TurnEnded
from router_core.admin import Setup, Waits, plugins_of, with_stand_ins

#: The key in a message's metadata. Ids may be missing or repeat, and decisions come out of order.
_LINE = "channel_router.line"

Line: TypeAlias = tuple[int, Recorded]


@attrs.define
class Result:
    line: int
    decision: Decision = attrs.field(init=False)
    prompt: str | None = None
    sent: list[str] = attrs.Factory(list)
    reply_steps: list[Step] = attrs.Factory(list)
    is_final: bool = False
    #: Of a turn's last part: the line that triggered, on which the reply is shown.
    trigger: "Result | None" = None

    @property
    def shadow_steps(self) -> list[Step]:
        """What the layers in shadow mode would have done."""
        steps = (*self.decision.steps, *self.reply_steps)
        return [step for step in steps if not step.enforced and step.result != "allowed"]


async def play(
    setup: Setup, recording: Mapping[int, Recorded], lines: Iterable[Line], report: Callable[[Result], None]
) -> None:
    """`lines` are the recording's items, behind any progress bar. Results are reported in their order."""
    results, clock = _Results(report), _RecordedClock()
    channels = {
        config.id: StandIn(config.plugin.manifest, results.on_send)
        for config in plugins_of(setup)
        if config.plugin.kind == "channel"
    }
    router = build_router(with_stand_ins(setup, channels), "error", clock=clock)
    router.set_agent(results.echo)
    router.subscribe(results.on_decision)
    router.subscribe(results.on_turn_end, TurnEnded)
    last_parts = {(_speaker(part), part.batch_id): n for n, part in recording.items() if part.batch_id}
    speaker, batches_end = None, 0
    async with router:
        waits = Waits(router)
        for number, message in lines:
            channel_id = message.channel_id or next(iter(channels))
            if message.timestamp:
                await clock.move_to(message.timestamp, waits)
            elif _speaker(message) != speaker and number > batches_end:
                # With no time to go by, people have finished when somebody else speaks.
                while waits.next_end is not None:
                    await waits.end_next()
            while waits.next_end is not None and waits.is_full(channel_id):
                await waits.end_next()
            speaker = _speaker(message)
            batches_end = max(batches_end, last_parts.get((speaker, message.batch_id or ""), 0))
            await channels[channel_id].receive(results.expect(number, message))
            await waits.rest()
            results.report_final()
        while (end := waits.next_end) is not None:
            await clock.move_to(datetime.fromtimestamp(end, UTC), waits)
        await router.wait_idle()
        results.report_final()


def _speaker(message: Recorded) -> tuple[str | None, str, str]:
    return message.channel_id, message.chat_id, message.sender_id


@attrs.define
class _RecordedClock(Clock):
    """A message with no timestamp comes at the same moment as the one before it."""

    time: datetime = attrs.Factory(lambda: datetime.now(UTC))

    def now(self) -> datetime:
        return self.time

    async def sleep(self, seconds: float) -> None:
        """For the retries of a layer that is unavailable."""
        self.time += timedelta(seconds=seconds)
        await anyio.lowlevel.checkpoint()

    async def move_to(self, time: datetime, waits: Waits) -> None:
        """End the waits on the way, each at its own time, since one may begin another."""
        if time < self.time:
            waits.go_back_to(time.timestamp())
        while (end := waits.next_end) is not None and (due := datetime.fromtimestamp(end, UTC)) <= time:
            self.time = due
            await waits.end_next()
        self.time = time.astimezone(UTC)


class _Results:
    """A result waits for those of all earlier lines."""

    def __init__(self, report: Callable[[Result], None]) -> None:
        self._report = report
        self._by_line: OrderedDict[int, Result] = OrderedDict()
        self._by_turn: dict[str, Result] = {}

    def expect(self, line: int, message: Recorded) -> Recorded:
        self._by_line[line] = Result(line)
        return attrs.evolve(message, metadata={**message.metadata, _LINE: line})

    def report_final(self) -> None:
        """Only while the router is idle, since a text is sent after its decision or its turn."""
        while self._by_line and next(iter(self._by_line.values())).is_final:
            self._report(self._by_line.popitem(last=False)[1])

    async def echo(self, turn: Turn) -> str:
        """It reads transcripts, as a real agent does, since only that has them screened."""
        result = self._of(turn.message).trigger = self._by_turn[turn.id]
        result.prompt, texts = turn.prompt, [turn.message.content]
        quoted_files = [file for quote in turn.message.quotes for file in quote.attachments]
        for file in (*turn.message.attachments, *quoted_files):
            if file.transcript:
                with suppress(AttachmentRefused):
                    texts.append(await turn.read_text(file))
        return "\n".join(filter(None, texts))

    def on_decision(self, decision: Decision) -> None:
        result = self._of(decision.message)
        result.decision, result.is_final = decision, decision.outcome is not Outcome.TRIGGERED
        if decision.outcome is Outcome.TRIGGERED:
            self._by_turn[decision.id] = result
        elif decision.merged_into:  # a replay shows that id nowhere
            reason = f"joins the turn of line {self._by_turn[decision.merged_into].line}"
            result.decision = attrs.evolve(decision, reason=reason)

    def on_turn_end(self, ending: TurnEnded) -> None:
        result = self._by_turn.pop(ending.id)
        result.reply_steps, result.is_final = list(ending.steps), True

    def on_send(self, _: str, text: str, reply_to: ChannelMessage | None) -> None:
        assert reply_to, "all that is sent here answers a message"
        result = self._of(reply_to)
        (result.trigger or result).sent.append(text)

    def _of(self, message: ChannelMessage) -> Result:
        return self._by_line[message.metadata[_LINE]]
