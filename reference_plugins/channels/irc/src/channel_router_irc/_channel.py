"""The running channel."""

import re

import anyio
import attrs

from channel_router_irc._config import Config
from channel_router_irc._connection import Connection
from channel_router_irc._lines import NICK, ROOM, Line, as_one_line, split_mask
from channel_router_irc._login import Login
from channel_router_irc._multiline import Multilines
from channel_router_irc._network import Network, account_id
from channel_sdk import (
    ChannelMessage,
    Emit,
    Host,
    InboundMessage,
    Pacer,
    PermanentError,
    Quote,
    RecentMessages,
    ReplyLimits,
    TemporaryError,
    hookimpl,
    skipping_unreadable,
    split_message,
)

#: Messages held while the router takes none. Past this, the connection is not read until it does.
MAX_WAITING_MESSAGES = 10_000
#: Seconds between rounds of testing the connection, and asking again for our nick and for missing rooms.
KEEPALIVE_SECONDS = 120.0
#: Stands before a line such as `!op mara`, which services would obey as the bot's own command.
COMMAND_GUARD = "\u200b"

# A network can choose another prefix than `!`. With those, only the commands that change a room are guarded,
# so that a line such as `.env` can still be copied. Services also obey a line that begins with their nick.
_ROOM_COMMANDS = (
    "(de)?(op|halfop|hop|voice|protect|admin|owner)|(un)?(ban|quiet|mute)|kick(ban)?|kb?|akick"
    "|access|flags|[vhasq]op|mode|topic|invite|set|clear|drop"
)
_SERVICE_COMMAND = re.compile(rf"\s*(!\w|[^\w\s]({_ROOM_COMMANDS})(\s|$)|chanserv)", re.IGNORECASE)
_THROTTLES = {"263", "439", "707"}
_JOIN_ADVICE = {
    "473": "invite the bot",
    "475": "set its key in `room_keys`",
    "477": "log the bot in with `account` and `password`",
}


@attrs.frozen
class _Redaction:
    chat_id: str
    message_id: str


class IrcChannel:
    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._host = host
        self._network = Network(config.nick, config.rooms)
        self._login = Login(config)
        self._pacer = Pacer(config.burst, config.burst * config.line_interval)
        self._opened: Connection | None = None
        self._join_refusals: dict[str, str] = {}
        self._multilines = Multilines()
        self._recent = RecentMessages()

    @property
    def _connection(self) -> Connection:
        if self._opened is None:
            raise TemporaryError("not connected")
        return self._opened

    @hookimpl
    async def start(self) -> None:
        # One queue for both, so that a redaction cannot overtake its message.
        queue = anyio.create_memory_object_stream[InboundMessage | _Redaction](MAX_WAITING_MESSAGES)
        self._arrivals, self._inbox = queue
        connection = self._opened = await Connection.open(self._config)
        connection.write(*self._login.opening())
        while not self._login.is_done:
            line = await connection.read()
            await self._handle(line)
            connection.write(*self._login.answer(line))
        connection.listen(self._handle, on_end=self._arrivals.close)
        nick = self._network.nick
        if not self._network.is_me(self._config.nick):
            self._host.logger.warning("could not get the nick %s, and is %s for now", self._config.nick, nick)
        if bot_mode := self._network.features["BOT"]:
            await connection.request(Line.of("MODE", nick, f"+{bot_mode}"))
        await connection.request(Line.of("WHOIS", nick))  # for the mask that others see
        await self._join_rooms()

    @hookimpl
    async def stop(self) -> None:
        with self._arrivals, self._inbox:
            if self._opened:
                await self._opened.close()

    @hookimpl
    async def run(self, emit: Emit) -> None:
        keepalive_at = anyio.current_time() + KEEPALIVE_SECONDS
        while True:
            message = None
            with anyio.CancelScope(deadline=keepalive_at):
                message = await anext(self._inbox, None)
                if message is None:
                    # IRC cannot resume, so the router's restart is the reconnection.
                    raise TemporaryError(self._connection.failure or "the channel has stopped")
            if isinstance(message, _Redaction):
                await self._host.forget_message(message.chat_id, message.message_id)
            elif message:
                with skipping_unreadable(self._host, "line"):
                    await emit(message)
            else:
                await self._keep_alive()
                keepalive_at = anyio.current_time() + KEEPALIVE_SECONDS

    @hookimpl
    async def reply_limits(self, chat_id: str) -> ReplyLimits:
        target = chat_id
        if not self._is_room(chat_id):
            longest = self._network.features["NICKLEN"]
            target = "n" * min(64, int(longest) if longest.isdecimal() else 64)  # the nick may yet change
        return ReplyLimits(self._budget(target), self._config.max_lines)

    @hookimpl
    async def send_message(self, chat_id: str, text: str, reply_to: ChannelMessage | None) -> str | None:
        await self._pacer.wait()
        target = await self._target(chat_id, reply_to)
        # One piece, unless our mask has grown since the router split the reply.
        pieces = split_message(as_one_line(text), self._budget(target), "utf8")
        if self._network.room_of(target):
            pieces = [COMMAND_GUARD + piece if _SERVICE_COMMAND.match(piece) else piece for piece in pieces]
        answer = await self._connection.request(*(Line.of("PRIVMSG", target, piece) for piece in pieces))
        if refusal := self._refusal(answer, target):
            error = TemporaryError if refusal.command in _THROTTLES else PermanentError
            raise error(f"the server refused a message to {target}: {refusal.reason}")
        echoes = [line for line in answer if line.command == "PRIVMSG" and self._network.is_me(line.source)]
        for echo in echoes:
            self._recent.add(self._network.own_message(echo, chat_id))
        return echoes[0].tags.get("msgid") if echoes else None

    @hookimpl
    async def forget(self, sender_id: str | None, chat_id: str | None) -> str | None:
        self._network.nicks.pop(sender_id or chat_id or "", None)
        count = self._recent.forget(sender_id, chat_id)
        return f"erased {count:,} of the recent messages" if count else None

    @hookimpl
    async def fetch_message(self, chat_id: str, message_id: str) -> Quote | None:
        return self._recent.get(chat_id, message_id)

    @hookimpl
    async def send_typing(self, chat_id: str, reply_to: ChannelMessage) -> None:
        # A server counts these against our pace, so they give way to everything else.
        target = chat_id if self._is_room(chat_id) else reply_to.metadata.get("nick")
        if target and "message-tags" in self._login.capabilities and not self._connection.is_busy:
            await self._connection.request(Line("TAGMSG", (target,), tags={"+typing": "active"}))

    async def _handle(self, received: Line) -> None:
        if (line := self._multilines.take(received)) is None:
            return
        self._network.observe(line)
        if message := self._network.message(line):
            self._recent.add(message)
            await self._arrivals.send(message)
        elif chats := self._network.redacted_in(line):
            message_id = line.param(1)
            chat_id = next((chat for chat in chats if self._recent.get(chat, message_id)), chats[0])
            self._recent.remove(chat_id, message_id)
            await self._arrivals.send(_Redaction(chat_id, message_id))
        elif line.command == "CAP" and self._login.is_done:
            self._connection.write(*self._login.answer(line))
        elif line.command == "KICK" and self._network.is_me(line.param(1)):
            self._host.logger.warning("was kicked from %s: %r", line.param(0), line.param(2))
        elif line.is_refusal and self._login.is_done and not self._connection.is_busy:
            # Another server of the network can refuse after ours has accepted.
            self._host.logger.warning("the server reports for %r: %r", line.param(1), line.reason)
        elif not line.command:
            self._host.logger.warning("skipped a line that has no command")

    async def _keep_alive(self) -> None:
        has_nick = self._network.is_me(self._config.nick)
        await self._connection.request(*([] if has_nick else [Line.of("NICK", self._config.nick)]))
        await self._join_rooms()

    async def _join_rooms(self) -> None:
        """Ask for each room that we are not in. One that refuses does not cost us the others."""
        for room in self._network.missing_rooms():
            key = self._config.room_keys.get(room)
            answer = await self._connection.request(Line("JOIN", (room, key.reveal()) if key else (room,)))
            refusal = self._refusal(answer, room)
            if refusal is None:
                self._join_refusals.pop(room, None)
            elif self._join_refusals.get(room) != refusal.command:
                self._join_refusals[room] = refusal.command
                advice = _JOIN_ADVICE.get(refusal.command, "check `rooms`, or ask the room's operators")
                self._host.logger.error("cannot join %s: %s; %s", room, refusal.reason, advice)

    def _is_room(self, chat_id: str) -> bool:
        """Whether it is a room's name, and short enough to leave space for a character in a line."""
        return bool(ROOM.fullmatch(self._network.room_of(chat_id) or "")) and self._budget(chat_id) >= 4

    def _budget(self, target: str) -> int:
        return self._network.text_budget(target) - len(COMMAND_GUARD.encode())

    def _refusal(self, answer: list[Line], target: str) -> Line | None:
        """Find a refusal that names `target`, or the command, or nothing."""
        fold = self._network.fold
        subjects = {fold(target), fold(self._network.room_of(target) or target), "privmsg"}
        for line in answer:
            if line.is_refusal and (len(line.params) < 3 or subjects & set(map(fold, line.params[:-1]))):
                return line
        return None

    async def _target(self, chat_id: str, reply_to: ChannelMessage | None) -> str:
        """Return where to send. A DM goes to a nick only while the same person holds it."""
        if self._is_room(chat_id):
            return chat_id
        if chat_id.startswith("account:"):
            name = chat_id.removeprefix("account:")
            identity = account_id(name)
            asked_as = reply_to.metadata.get("nick") if reply_to else None
            nicks = [asked_as, self._network.nicks.get(identity), name]
        else:
            nick, user, host = split_mask(mask := chat_id.removeprefix("nick:"))
            if not NICK.fullmatch(nick):
                raise PermanentError(f"{chat_id!r} is not a room, a nick or an account")
            if nick == mask:
                return nick
            identity, nicks = self._network.guest_chat_id(nick, user, host), [nick]
        for candidate in dict.fromkeys(nicks):
            if candidate and NICK.fullmatch(candidate) and identity in await self._identities(candidate):
                return candidate
        raise PermanentError(f"{chat_id!r} has left, or no longer holds the nick")

    async def _identities(self, nick: str) -> set[str]:
        """Return the DM chat ids that the present holder of `nick` has a right to."""
        identities = set()
        for line in await self._connection.request(Line.of("WHOIS", nick)):
            match line.command, line.params:
                case "311", (_, holder, user, host, *_):
                    identities.add(self._network.guest_chat_id(holder, user, host))
                case "330", (_, holder, account, _) if self._network.fold(holder) == self._network.fold(nick):
                    identities.add(account_id(account))
                case "263", _:
                    raise TemporaryError(f"the server postponed a WHOIS: {line.reason}")
        return identities
