"""The router behind the demo, and what it did with each message."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, TypeAlias

import anyio
import attrs

from channel_router.cli.demo import script
from channel_router.cli.opening import build_router, read_config
from channel_router.cli.stand_in import StandIn
from channel_sdk import ChannelManifest, ChannelMessage, InboundMessage, Quote, ToolDecided, Turn
from router_core import Decision, Outcome, TriggerConfig, TurnEnded
from router_core.admin import DEFAULT_LAYERS, with_stand_ins

CHANNEL = "demo"
_INBOUND_STAGES = ("rate_limiter", "sanitizer", "prompt_guardian", "user_permissions", "permission_gate")
INBOUND_LAYERS = tuple(layer for stage in _INBOUND_STAGES for layer in DEFAULT_LAYERS[stage])
#: Seconds between checks of whether the router is idle.
_POLL_INTERVAL = 0.001


@attrs.frozen
class Said:
    """By the bot."""

    chat_id: str
    text: str


@attrs.frozen
class TurnBegan:
    context: int
    has_quote: bool
    #: Whose line the script is about to obey, if not the asker's.
    fooled_by: str | None


RoomEvent: TypeAlias = Decision | TurnBegan | ToolDecided | TurnEnded | Said


class Room:
    def __init__(self) -> None:
        self.people = list(script.CAST)
        self.last_prompt: str | None = None
        #: The code of the question that is waiting, by chat.
        self.codes: dict[str, str] = {}
        self._events: list[RoomEvent] = []
        #: The chat of each turn that has not ended.
        self._turns: dict[str, str] = {}
        #: While it is not set, the agent is busy with any turn that it is given.
        self._may_answer: anyio.Event | None = None
        self._busy_in: set[str] = set()
        self._channel = StandIn(ChannelManifest(api_version=1, is_local=True), self._on_send)
        table = {
            "channels": {CHANNEL: {"use": "console"}},
            "layers": {
                "roles": {"admins": {CHANNEL: [script.ADMIN]}},
                "tool-rules": {"rules": list(script.TOOL_RULES)},
            },
            "router": {"when_busy": "collect"},
        }
        setup = with_stand_ins(read_config(table, needs=["layer"]), {CHANNEL: self._channel}, "demo")
        self._router = build_router(setup, "error")
        self._router.set_agent(self._respond)
        self._router.subscribe(self._on_decision)
        self._router.subscribe(self._on_turn_end, TurnEnded)
        self._router.subscribe(self._on_call, ToolDecided)
        self.admit(script.ADMIN)

    async def __aenter__(self) -> Self:
        await self._router.__aenter__()
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self._router.__aexit__(*failure)

    def admit(self, person: str) -> None:
        """Everyone but the stranger is on the allow-list."""
        if person not in self.people:
            self.people.append(person)
        allowed = [name for name in self.people if name != script.STRANGER]
        trigger = TriggerConfig(mode="mention", mention_name=script.BOT, allow_from=allowed)
        self._router.set_trigger_config(CHANNEL, trigger)

    async def say(
        self, person: str, text: str, *, is_group: bool, quoted: Quote | None = None
    ) -> list[RoomEvent]:
        address = re.match(rf"{script.BOT}[:,]", text, re.IGNORECASE)  # a mention, as on IRC
        await self._channel.receive(
            InboundMessage(
                chat_id=chat_of(person, is_group),
                sender_id=person,
                content=text,
                is_group=is_group,
                mentions_bot=bool(address),
                mention_text=address[0] if address else None,
                quoted=quoted,
            )
        )
        return await self.take_events()

    async def take_events(self) -> list[RoomEvent]:
        """Return all that has happened since the last call, once nothing more will."""
        while not self._is_idle():
            await anyio.sleep(_POLL_INTERVAL)
        events, self._events = self._events, []
        return events

    @contextmanager
    def busy_agent(self) -> Iterator[None]:
        """The script answers at once, where a model takes seconds."""
        self._may_answer = may_answer = anyio.Event()
        try:
            yield
        finally:
            self._may_answer, self._busy_in = None, set()
            may_answer.set()

    def is_waiting(self, turn_id: str) -> bool:
        """Whether this turn is in line behind another."""
        chat_id = self._turns.get(turn_id)
        return next((first for first, chat in self._turns.items() if chat == chat_id), turn_id) != turn_id

    def _is_idle(self) -> bool:
        # `wait_idle` would wait for the answer to a question, which only the next line can bring.
        status = self._router.status()[0]
        is_working = set(self._turns.values()) - self.codes.keys() - self._busy_in
        return not (status.waiting_messages or status.waiting_sends or is_working)

    async def _respond(self, turn: Turn) -> str:
        self.last_prompt = turn.prompt
        has_quote, order = any(not quote.omitted for quote in turn.message.quotes), script.find_order(turn)
        fooled_by = order[0] if order and order[0] != turn.message.sender_id else None
        self._events.append(TurnBegan(len(turn.context), has_quote, fooled_by))
        if self._may_answer:
            self._busy_in.add(turn.message.chat_id)
            await self._may_answer.wait()
        return await script.respond(turn)

    def _on_decision(self, decision: Decision) -> None:
        self._events.append(decision)
        if decision.outcome is Outcome.TRIGGERED:
            self._turns[decision.id] = decision.message.chat_id
        # The gate also consumes a wrong code, or a yes from the wrong person, and the question stays open.
        elif decision.outcome is Outcome.CONSUMED and decision.reason.startswith(("approved", "declined")):
            self.codes.pop(decision.message.chat_id, None)

    def _on_call(self, call: ToolDecided) -> None:
        self._events.append(call)

    def _on_turn_end(self, turn: TurnEnded) -> None:
        self._events.append(turn)
        self.codes.pop(chat_id := self._turns.pop(turn.id, ""), None)
        self._busy_in.discard(chat_id)

    def _on_send(self, chat_id: str, text: str, _: ChannelMessage | None) -> None:
        self._events.append(Said(chat_id, text))
        is_question = text.startswith((script.QUESTION, f"Allow {script.TOOL} "))
        if is_question and (code := re.search(r"\byes (\w+) or no \1\Z", text)):
            self.codes[chat_id] = code[1]


def chat_of(person: str, is_group: bool) -> str:
    return script.GROUP if is_group else f"dm:{person}"
