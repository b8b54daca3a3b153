"""A strict fake of a server with `draft/multiline` and `draft/message-redaction`, for one client.

Neither InspIRCd 3 nor ngIRCd has them. As their specifications say, a client gets them only if it asked.
"""

import asyncio
import uuid
from contextlib import asynccontextmanager, closing

from channel_sdk.testing import Driver, Said, Seen, eventually

OFFERED = "account-tag batch message-tags draft/message-redaction draft/multiline=max-bytes=4096"
DEPENDS_ON = {"draft/multiline": "batch", "draft/message-redaction": "message-tags"}
ROOM = "#Ops"


class FakeIrcd(Driver):
    """It is its own driver. Everybody on it is logged in to the account of their nick."""

    def __init__(self):
        self.port, self.capabilities, self.offered = 0, set(), OFFERED
        self._writer, self._has_joined, self._sent = None, False, []

    @property
    def settings(self):
        return {"host": "127.0.0.1", "port": self.port, "tls": False, "nick": "Clawia", "rooms": [ROOM]}

    async def wait_until_listening(self):
        await eventually(lambda: self._has_joined, "the bot to join")

    async def serve(self, reader, writer):
        self._writer = writer
        with closing(writer):
            async for data in reader:
                middle, _, last = data.decode().removesuffix("\r\n").partition(" :")
                words = [word for word in middle.split() if not word.startswith("@")]
                if words == ["QUIT"]:
                    return
                self._answer(words + [last] * bool(last))

    def _answer(self, words):
        match words:
            case ["CAP", "LS", "302"]:
                self.write(f":irc.test CAP * LS :{self.offered}")
            case ["CAP", "REQ", names]:
                self.capabilities = set(names.split())
                assert self.capabilities <= {name.partition("=")[0] for name in self.offered.split()}
                assert all(DEPENDS_ON.get(name, name) in self.capabilities for name in self.capabilities)
                self.write(f":irc.test CAP * ACK :{names}")
            case ["AUTHENTICATE", "PLAIN"]:  # as Solanum answers while its services are away
                self.write(":irc.test 906 Clawia :SASL authentication aborted")
            case ["CAP", "END"]:
                self.write(":irc.test 001 Clawia :Welcome", ":irc.test 005 Clawia STATUSMSG=@+ :supported")
                self.write(":irc.test 422 Clawia :No MOTD")
            case ["JOIN", room]:
                self.write(f":Clawia!router@host JOIN {room}")
                self._has_joined = True
            case ["PING", token]:
                self.write(f":irc.test PONG irc.test {token}")
            case ["PRIVMSG", target, text]:
                self._sent.append((target, text))
            case _:
                assert words[0] in ("NICK", "USER", "WHOIS", "TAGMSG"), words

    def write(self, *lines):
        self._writer.write("".join(f"{line}\r\n" for line in lines).encode())

    def post(self, target, text, nick="mara", tags=""):
        """Relay a line, and return its id."""
        id = uuid.uuid4().hex
        self.write(f"@msgid={id};account={nick}{tags} :{nick}!u@host PRIVMSG {target} :{text}")
        return id

    def paste(self, target, lines, tags="", command="PRIVMSG", between=()):
        """Relay a multiline message, and return its id. A line in a list continues the one before it."""
        assert "draft/multiline" in self.capabilities, "the bot would get single lines"
        id, batch, mask = uuid.uuid4().hex, uuid.uuid4().hex, ":mara!u@host"
        self.write(f"@msgid={id};account=mara{tags} {mask} BATCH +{batch} draft/multiline {target}")
        for line in lines:
            concat, text = (";draft/multiline-concat", line[0]) if isinstance(line, list) else ("", line)
            self.write(f"@batch={batch}{concat} {mask} {command} {target} :{text}")
        self.write(*between, f"BATCH -{batch}")
        return id

    def redact(self, target, id, nick="mara"):
        if "draft/message-redaction" in self.capabilities:
            self.write(f"@account={nick} :{nick}!u@host REDACT {target} {id} :wrong window")

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        id = self.post("Clawia" if place == "dm" else ROOM, f"Clawia: {text}" if mention else text)
        return Said("account:mara" if place == "dm" else ROOM, "account:mara", id)

    async def delete_said(self, said):
        self.redact(ROOM if said.chat_id == ROOM else "Clawia", said.id)

    async def seen(self, chat_id):
        return [Seen(text) for target, text in self._sent if target == chat_id]


@asynccontextmanager
async def open_fake():
    fake, links = FakeIrcd(), []

    def accept(reader, writer):
        links.append(asyncio.create_task(fake.serve(reader, writer)))

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as listener:
        fake.port = listener.sockets[0].getsockname()[1]
        yield fake
        await asyncio.gather(*links)  # raises what the fake found wrong
