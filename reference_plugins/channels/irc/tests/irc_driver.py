"""The conformance kit's driver, on a real server."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass

import anyio
from irc_server import PASSWORD, Client, Server, inspircd

from channel_sdk.testing import Driver, Said, Seen


@dataclass
class People:
    """Who is on a server: Mara, who has an account where there are any, and another bot."""

    server: Server
    mara: Client
    robot: Client
    rooms_used: int = 0


@contextmanager
def populated(run_server=inspircd):
    with run_server() as server, Client(server, "mara") as mara, Client(server, "robot") as robot:
        if server.tls_port:
            with Client(server, "Clawia") as owner:
                owner.register()
            mara.register()
            robot.ask("MODE robot +B")
        yield People(server, mara, robot)


@asynccontextmanager
async def open_driver(people=None):
    """Give a driver with a room of its own, on the server of `people` or else on a new InspIRCd."""
    with ExitStack() as stack:
        driver = IrcDriver(people or stack.enter_context(populated()))
        async with await asyncio.start_server(driver.relay, "127.0.0.1", 0) as listener:
            driver.port = listener.sockets[0].getsockname()[1]
            try:
                yield driver
            finally:
                await driver.drop_link()


class IrcDriver(Driver):
    """The bot connects through a TCP relay, so that its link can be cut or stalled."""

    missing_chat_id = "#nowhere"
    speaks_first = True
    port: int

    def __init__(self, people):
        self.server, self.mara, self.robot = people.server, people.mara, people.robot
        people.rooms_used += 1
        self.room = f"#room{people.rooms_used}"
        self.nick = "Clawia"
        self.is_stalled = False
        self._relays = {}
        for client in (self.mara, self.robot):
            client.ask(f"JOIN {self.room}")
        self._since = len(self.mara.lines)
        self.lacks = {
            "threads": "IRC has none",
            "own_messages": "only the bot's own connection can speak as it",
            "mass_mentions": "IRC has no word that pings a room",
            "throttling": "a server delays a fast client, and refuses nothing",
            "acks": "IRC delivers once, to whoever is there",
            "outages": "a server that is down drops the link",
            "forwards": "IRC has none",
            "thread_roots": "IRC has no threads",
            "edits": "IRC has none",
            "deletes": "neither server has REDACT, which `fake_ircd` plays",
        }
        if self.server.tls_port:
            self.wrong_credentials = {"password": "not-the-password"}
            self.mara_id = self.dm = "account:mara"
            self.lacks["malformed_events"] = "the relay cannot write into TLS"
        else:
            self.lacks |= dict.fromkeys(
                ["bots", "claimed_times", "credentials", "quotes"], "ngIRCd has no tags and no SASL"
            )
            self.mara_id, self.dm = "nick:mara", "nick:mara!~mara@127.0.0.1"

    @property
    def settings(self):
        common = {"host": "127.0.0.1", "port": self.port, "nick": "Clawia", "rooms": [self.room]}
        secure = {"tls": True, "ca_file": str(self.server.ca_file), "password": PASSWORD}
        return common | {"line_interval": 0} | (secure if self.server.tls_port else {"tls": False})

    def _bot_nicks(self):
        return [nick for nick in self.mara.members(self.room) if nick.startswith("Clawia")]

    async def wait_until_listening(self):
        while not (nicks := self._bot_nicks()):
            await anyio.sleep(0.02)
        self.nick = nicks[0]

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        client = {"user": self.mara, "bot": self.robot}[speaker]
        client.say(self.nick if place == "dm" else self.room, f"{self.nick}: {text}" if mention else text)
        return Said(
            self.dm if place == "dm" else self.room, self.mara_id if speaker == "user" else "nick:robot"
        )

    def post(self, client, target, text, tags=""):
        """Say a line, and return the id that the other client saw on it."""
        client.ask(f"{tags} PRIVMSG {target} :{text}".lstrip())
        return (self.robot if client is self.mara else self.mara).id_of(text)

    async def say_quoting(self, text, original):
        earlier = self.post(self.robot, self.room, original)
        reply = self.post(self.mara, self.room, f"{self.nick}: {text}", f"@+reply={earlier}")
        return Said(self.room, "nick:robot", earlier), Said(self.room, self.mara_id, reply)

    async def say_malformed(self):
        """A server passes on no such line, so the relay writes it."""
        for bot_writer, _ in self._relays.values():
            bot_writer.write(b":mara!~mara@127.0.0.1 PRIVMSG\r\n@ :\xff\r\n")

    async def say_claiming_time(self, text, time):
        stamp = f"{time:%Y-%m-%dT%H:%M:%S}.000Z"
        self.mara.ask(f"@time={stamp};+time={stamp} PRIVMSG {self.nick} :{text}")

    async def seen(self, chat_id):
        heard = self.mara.heard(self.mara.nick if chat_id == self.dm else chat_id, self._since)
        return [Seen(text) for nick, text in heard if nick.startswith("Clawia")]

    async def drop_link(self):
        relays = dict(self._relays)
        for writers in relays.values():
            for writer in writers:
                writer.transport.abort()
        await asyncio.gather(*relays)
        while self._bot_nicks():
            await anyio.sleep(0.02)

    async def relay(self, bot_reader, bot_writer):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.server.tls_port or self.server.port)
        self._relays[asyncio.current_task()] = (bot_writer, writer)
        await asyncio.gather(self._copy(bot_reader, writer), self._copy(reader, bot_writer))

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                if not self.is_stalled:
                    writer.write(data)
        writer.close()
