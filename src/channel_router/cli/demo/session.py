"""What a typed line means."""

import re
from collections import Counter, deque

from channel_router.cli.demo import script
from channel_router.cli.demo.room import Room, RoomEvent, chat_of
from channel_router.cli.demo.view import View
from channel_sdk import Quote
from router_core import Decision

#: Enough to pass the default rate limit.
FLOOD = 100

COMMANDS = {
    "NAME: TEXT": "say one line as someone else",
    "/as NAME": "become someone else, or a newcomer",
    "/dm [TEXT]": f"talk to {script.BOT} alone",
    "/group [TEXT]": f"talk in {script.GROUP}",
    "/reply TEXT": "quote the last line said here",
    "/burst A | B | C": "say these lines while the agent is busy",
    "/prompt": "show what the agent was last given",
    "/flood": f"send {FLOOD} lines at once",
    "/tour": "play the rest of the tour",
    "/help": "list these lines",
    "/quit": "leave",
}

#: What may stand before a text, in any order, to say who speaks it and where.
_PREFIX = re.compile(r"\s*(?:/(dm|group)\s+|/as\s+(\w{1,20})\s+|(\w+):\s+)(?=\S)")


class Session:
    def __init__(self) -> None:
        self.room, self.view = Room(), View()
        self.person, self.is_group = script.ADMIN, True
        self.tour = deque(script.TOUR)
        self.is_over = False
        #: What a person last said, by chat.
        self._last: dict[str, Quote] = {}

    async def take(self, line: str) -> None:
        """An empty line plays the tour's next scene."""
        if line.strip():
            await self._handle(line, self.person, self.is_group)
        elif self.tour:
            await self._play_scene()

    async def _play_scene(self) -> None:
        scene = self.tour.popleft()
        self.view.caption(len(script.TOUR) - len(self.tour), len(script.TOUR), scene.caption)
        await self._handle(scene.line, script.ADMIN, True)
        if not self.tour:
            self.view.note("That was the tour. Say what you like; /help lists the rest.")

    async def _handle(self, line: str, person: str, is_group: bool) -> None:
        start = 0
        while prefix := _PREFIX.match(line, start):
            place, newcomer, name = prefix.groups("")
            if name and name.lower() not in self.room.people:
                break
            is_group = place == "group" if place else is_group
            person, start = (newcomer or name or person).lower(), prefix.end()
        line = line[start:]
        if not await self._command(line.split(), person, is_group):
            await self._say(person, line, is_group)

    async def _command(self, words: list[str], person: str, is_group: bool) -> bool:
        """Return False for what is not the demo's own command. The router may know it."""
        match words:
            case ["/as", name] if re.fullmatch(r"\w{1,20}", name):
                self.person = name.lower()
                self.room.admit(self.person)
                self.view.location(self.person, self.is_group)
            case ["/as", *_]:
                self.view.note(f"/as takes one short name, such as {', '.join(script.CAST)}.")
            case ["/dm" | "/group" as place]:
                self.is_group = place == "/group"
                self.view.location(self.person, self.is_group)
            case ["/reply", *text]:
                await self._reply(person, " ".join(text), is_group)
            case ["/burst", *text]:
                await self._burst(person, " ".join(text), is_group)
            case ["/prompt"]:
                self.view.prompt(self.room.last_prompt)
            case ["/flood"]:
                await self._flood(person, is_group)
            case ["/tour"]:
                self.tour = self.tour or deque(script.TOUR)
                while self.tour:
                    await self._play_scene()
            case ["/help" | "?"]:
                self.view.help(COMMANDS)
            case ["/quit" | "/exit"]:
                self.is_over = True
            case _:
                return False
        return True

    async def _say(self, person: str, text: str, is_group: bool, quoted: Quote | None = None) -> None:
        if person not in self.room.people:
            self.room.admit(person)
        # The code is random, so a script cannot know it.
        if code := self.room.codes.get(chat_id := chat_of(person, is_group)):
            text = re.sub(r"^(yes|no) CODE$", rf"\1 {code}", text)
        self._last[chat_id] = Quote(text, person)
        self.view.spoken(person, is_group, text, quoted)
        self._show(await self.room.say(person, text, is_group=is_group, quoted=quoted))

    def _show(self, events: list[RoomEvent]) -> None:
        for event in events:
            self.view.show(event)
            if isinstance(event, Decision) and self.room.is_waiting(event.id):
                is_asked = event.message.chat_id in self.room.codes
                until = "the open question is answered" if is_asked else "the agent is free"
                self.view.aside(f"waits until {until}")

    async def _reply(self, person: str, text: str, is_group: bool) -> None:
        if text and (quoted := self._last.get(chat_of(person, is_group))):
            await self._say(person, text, is_group, quoted)
        else:
            self.view.note("/reply takes a text, and needs an earlier line in this chat to quote.")

    async def _burst(self, person: str, text: str, is_group: bool) -> None:
        if not (lines := [line.strip() for line in text.split("|") if line.strip()]):
            self.view.note("/burst takes lines with | between them. Try: /dm /burst one | two | three")
            return
        with self.room.busy_agent():
            for line in lines:
                await self._say(person, line, is_group)
        if events := await self.room.take_events():
            self.view.note("The agent finishes.")
            self._show(events)

    async def _flood(self, person: str, is_group: bool) -> None:
        self.view.spoken(person, is_group, f"spam (× {FLOOD})")
        events = [one for _ in range(FLOOD) for one in await self.room.say(person, "spam", is_group=is_group)]
        decisions = [event for event in events if isinstance(event, Decision)]
        examples = {decision.outcome: decision for decision in decisions}
        for outcome, times in Counter(decision.outcome for decision in decisions).items():
            self.view.decision(examples[outcome], times)
