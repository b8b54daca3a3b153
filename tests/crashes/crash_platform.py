"""A fake platform that talks in many chats, remembers all that it is sent, and audits the two."""

import asyncio
import itertools
import json
import tempfile
from collections import Counter, defaultdict
from contextlib import asynccontextmanager, suppress

import anyio
import attrs

from router_core import notices

#: Seconds after which a wait fails the test.
PATIENCE = 60
REPLY = ["one", "two", "three"]
#: Unanswered messages in a chat under load: enough to keep the inbox, the turns and the outbox busy.
BACKLOG = 4


async def until(condition, what):
    with anyio.move_on_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.01)
        return
    raise AssertionError(f"waited in vain for {what}")


@attrs.frozen
class Piece:
    answers: str | None
    text: str
    key: str
    pid: int
    #: Unique to the process, which a pid is not in a long run.
    process: str

    @property
    def gist(self):
        """A reply's piece by its first word; anything else whole."""
        return word if (word := self.text.split()[0]) in REPLY else self.text


@attrs.frozen
class Run:
    """One start of a turn that the agent reported."""

    message: str
    turn: str
    prompt: str
    pid: int


@attrs.define
class Chat:
    said: list[dict] = attrs.Factory(list)
    acknowledged: int = 0
    shown: list[Piece] = attrs.Factory(list)
    answered: set[str] = attrs.Factory(set)

    @property
    def unacknowledged(self):
        return self.said[self.acknowledged :]

    @property
    def gists(self):
        return [piece.gist for piece in self.shown]

    def firsts_and_repeats(self):
        firsts, repeats = {}, []
        for piece in self.shown:
            if firsts.setdefault((piece.answers, piece.text), piece) is not piece:
                repeats.append(piece)
        return list(firsts.values()), repeats


class Platform:
    """A channel whose id starts with `keyed` takes the idempotency key, and shows each key once."""

    def __init__(self, socket):
        self.socket = socket
        self.chats = defaultdict(Chat)
        self.runs = []
        #: The process that last sent in each channel.
        self.senders = {}
        #: Seconds from showing a piece to saying so. A crash in between causes a repeat.
        self.latency = 0.0
        #: Until this is set, a turn with the word `wait` does not end.
        self.go_on = asyncio.Event()
        self.is_talking = False
        self.sends = self.sends_of_a_known_key = 0
        self._keys = set()
        self._numbers = itertools.count()

    def say(self, channel, chat, content="hello", **fields):
        fields |= {"id": f"m{next(self._numbers)}", "chat_id": chat, "sender_id": "mara", "content": content}
        self.chats[channel, chat].said.append(fields)
        return fields

    def keep_talking(self, channels, chats):
        """Follow each answer with a new message. Every seventh has a side effect."""
        self.is_talking = True
        for channel, number, _ in itertools.product(channels, range(chats), range(BACKLOG)):
            self.say(channel, f"chat{number}")

    @property
    def acknowledged(self):
        return sum(chat.acknowledged for chat in self.chats.values())

    async def all_answered(self):
        self.is_talking = False
        chats = self.chats.values()
        await until(lambda: all(len(c.answered) >= len(c.said) for c in chats), "every message's answer")

    def audit(self):
        """Assert that nothing is lost, out of order or done twice. Return each chat's repeated pieces."""
        effects = Counter(run.message for run in self.runs)
        repeated = {}
        for where, chat in self.chats.items():
            firsts, repeated[where] = chat.firsts_and_repeats()
            interrupted = {piece.answers for piece in firsts if piece.text == notices.INTERRUPTED}
            expected = []
            for message in chat.said:
                gists = REPLY
                if "act" in message["content"].split():
                    was_cut = message["id"] in interrupted
                    assert effects[message["id"]] in ((0, 1) if was_cut else (1,)), (where, message)
                    gists = [notices.INTERRUPTED] if was_cut else REPLY
                expected += [(message["id"], gist) for gist in gists]
            assert [(piece.answers, piece.gist) for piece in firsts if piece.answers] == expected, where
            assert len({piece.key for piece in chat.shown}) == len(firsts), f"a repeat's key is new: {where}"
        return repeated

    # What the plugins call

    async def poll(self, channel, acknowledge):
        chats = [chat for (name, _), chat in self.chats.items() if name == channel]
        for chat in chats:
            if chat.unacknowledged and chat.unacknowledged[0]["id"] in acknowledge:
                chat.acknowledged += 1
        if not (batch := [chat.unacknowledged[0] for chat in chats if chat.unacknowledged]):
            await anyio.sleep(0.05)
        return batch

    async def send(self, channel, chat, **fields):
        piece, room = Piece(**fields), self.chats[channel, chat]
        self.sends += 1
        self.senders[channel] = piece.pid
        if channel.startswith("keyed") and piece.key in self._keys:
            self.sends_of_a_known_key += 1
            return
        self._keys.add(piece.key)
        room.shown.append(piece)
        if piece.answers and piece.answers not in room.answered and piece.gist not in REPLY[:-1]:
            room.answered.add(piece.answers)
            if self.is_talking:
                self.say(channel, chat, "hello" if len(room.said) % 7 else "act")
        await anyio.sleep(self.latency)

    async def report(self, wait, **fields):
        self.runs.append(Run(**fields))
        await (self.go_on.wait() if wait else anyio.sleep(self.latency))


@asynccontextmanager
async def fake_platform():
    async def answer(reader, writer):
        try:
            with suppress(OSError):
                if (line := await reader.readline()).endswith(b"\n"):
                    method, arguments = json.loads(line)
                    writer.write(json.dumps(await getattr(platform, method)(**arguments)).encode() + b"\n")
        finally:
            writer.close()

    with tempfile.TemporaryDirectory() as folder:  # pytest's own paths are too long for a socket
        platform = Platform(f"{folder}/platform")
        server = await asyncio.start_unix_server(answer, platform.socket, backlog=1024)
        try:
            yield platform
        finally:
            platform.go_on.set()
            server.close()
