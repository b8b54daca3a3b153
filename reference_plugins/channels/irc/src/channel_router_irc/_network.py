"""What the server has told us about itself and us, and what its lines mean. No I/O."""

import re
import string
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import attrs

from channel_router_irc._lines import MAX_LINE_BYTES, Line, split_mask, without_formatting
from channel_sdk import BoundedDict, InboundMessage, Quote

#: Entries kept of our own message ids, and of accounts' nicks. The oldest goes first.
MAX_REMEMBERED = 10_000
#: A line stamped this long before we connected is a replay. The margin is for the clocks of other servers.
REPLAY_MARGIN = timedelta(seconds=10)

# The values that hold until the server's ISUPPORT says otherwise.
_DEFAULT_FEATURES = {"CASEMAPPING": "rfc1459", "CHANTYPES": "#&", "STATUSMSG": "", "NICKLEN": "", "BOT": ""}
_ASCII = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_FOLDS = {
    "rfc1459": _ASCII | str.maketrans("[]\\~", "{}|^"),
    "rfc1459-strict": _ASCII | str.maketrans("[]\\", "{}|"),
    "strict-rfc1459": _ASCII | str.maketrans("[]\\", "{}|"),
}
_ACTION = re.compile(r"\x01ACTION ([^\x01]*)\x01?")
_ADDRESS = re.compile(r"\s*(@?([^\s:,@]+)([:,]?))")


def account_id(account: str) -> str:
    # ASCII only: services need not share the server's idea that `[` is a capital `{`.
    return "account:" + account.translate(_ASCII)


@attrs.define
class Network:
    nick: str
    _configured_rooms: Sequence[str] = ()
    features: dict[str, str] = attrs.field(factory=_DEFAULT_FEATURES.copy, init=False)
    #: The nick that each account id last used.
    nicks: BoundedDict[str, str] = attrs.field(
        factory=lambda: BoundedDict(MAX_REMEMBERED), init=False, repr=False
    )
    # The longest that servers allow, until the real ones are known.
    _user: str = attrs.field(default="u" * 20, init=False)
    _host: str = attrs.field(default="h" * 63, init=False)
    _joined: set[str] = attrs.field(factory=set, init=False)
    _own_ids: BoundedDict[str, str] = attrs.field(
        factory=lambda: BoundedDict(MAX_REMEMBERED), init=False, repr=False
    )
    _connected_at: datetime | None = attrs.field(default=None, init=False)

    def fold(self, name: str) -> str:
        """Return the form in which the server compares names."""
        return name.translate(_FOLDS.get(self.features["CASEMAPPING"], _ASCII))

    def is_me(self, mask: str) -> bool:
        return self.fold(split_mask(mask)[0]) == self.fold(self.nick)

    def room_of(self, target: str) -> str | None:
        """Return the room in `#room` or in `@#room`, which reaches only its operators."""
        types = tuple(self.features["CHANTYPES"])
        if target.startswith(tuple(self.features["STATUSMSG"])) and target[1:].startswith(types):
            return target[1:]
        return target if target.startswith(types) else None

    def missing_rooms(self) -> list[str]:
        return [room for room in self._configured_rooms if self.fold(room) not in self._joined]

    def text_budget(self, target: str) -> int:
        """Return the bytes of text that fit the line which the server relays, with our mask in front."""
        frame = f":{self.nick}!{self._user}@{self._host} PRIVMSG {target} :\r\n"
        return MAX_LINE_BYTES - len(frame.encode())

    def guest_chat_id(self, nick: str, user: str, host: str) -> str:
        """Name the DM with someone who is not logged in, so that the nick's next owner gets another."""
        return f"nick:{self.fold(nick)}!{user}@{host}"

    def observe(self, line: Line) -> None:
        self._connected_at = self._connected_at or _time(line)
        if "batch" in line.tags and line.command == "PRIVMSG":
            return
        nick, user, host = split_mask(line.source)
        if account := line.tags.get("account"):
            self.nicks[account_id(account)] = line.param(0) if line.command == "NICK" else nick
        if host and self.is_me(nick):
            self._user, self._host = user, host
            self._observe_own(line)
        match line.command, line.params:
            case "001", (given, *_):
                self.nick = given
            case "005", (_, *tokens, _):
                for token in tokens:
                    key, _, value = token.removeprefix("-").partition("=")
                    if key in self.features:
                        self.features[key] = _DEFAULT_FEATURES[key] if token.startswith("-") else value
            case "311", (_, nick, user, host, *_) if self.is_me(nick):  # WHOIS
                self._user, self._host = user, host
            case "396", (_, shown, *_):  # a new `host` or `user@host`
                user, _, self._host = shown.rpartition("@")
                self._user = user or self._user
            case "KICK", (room, nick, *_) if self.is_me(nick):
                self._joined.discard(self.fold(room))

    def _observe_own(self, line: Line) -> None:
        match line.command, line.params:
            case "NICK", (nick, *_):
                self.nick = nick
            case "CHGHOST", (user, host):
                self._user, self._host = user, host
            case "JOIN", (room, *_):
                self._joined.add(self.fold(room))
            case "PART", (room, *_):
                self._joined.discard(self.fold(room))
            case "PRIVMSG", _ if "msgid" in line.tags:
                self._own_ids[line.tags["msgid"]] = ""

    def message(self, line: Line) -> InboundMessage | None:
        """Return the message in a line, if it is something that another user has just said."""
        nick, _, host = split_mask(line.source)
        if line.command != "PRIVMSG" or not host or self.is_me(nick) or self._is_replay(line):
            return None
        target, text = line.param(0), line.param(1)
        if action := _ACTION.fullmatch(text):
            text = f"* {nick} {action[1]}"
        content = without_formatting(text)
        if text.startswith("\x01") or not content.strip() or not (chat_id := self._chat_id(line)):
            return None
        mention = self._mention(content)
        answers = line.tags.get("+reply") or line.tags.get("+draft/reply")
        return InboundMessage(
            chat_id=chat_id,
            sender_id=self._sender_id(line),
            content=content,
            id=line.tags.get("msgid") or None,
            sender_name=nick,
            timestamp=_time(line),
            is_group=self.room_of(target) is not None,
            is_bot="bot" in line.tags or "draft/bot" in line.tags,
            mentions_bot=mention is not None or answers in self._own_ids,
            mention_text=mention,
            metadata={"nick": nick},
            quoted=Quote("", id=answers) if answers else None,
        )

    def own_message(self, echo: Line, chat_id: str) -> InboundMessage:
        """Return what we said in a chat, from the server's echo. That names a DM only by a nick."""
        return InboundMessage(
            chat_id=self._room_chat_id(chat_id) or chat_id,
            sender_id=self._sender_id(echo),
            content=without_formatting(echo.param(1)),
            id=echo.tags.get("msgid") or None,
            sender_name=self.nick,
        )

    def redacted_in(self, line: Line) -> list[str]:
        """Return the chats that the message of a REDACT can be in, the likeliest first.

        Of the DMs that is only the sender's own, since a server may relay an id that it has not checked.
        """
        if line.command != "REDACT" or not line.param(1) or not (chat_id := self._chat_id(line)):
            return []
        prefixes = self.features["STATUSMSG"] if self.room_of(chat_id) == chat_id else ""
        return [chat_id, *(prefix + chat_id for prefix in prefixes)]

    def _sender_id(self, line: Line) -> str:
        account = line.tags.get("account")
        return account_id(account) if account else f"nick:{self.fold(split_mask(line.source)[0])}"

    def _chat_id(self, line: Line) -> str | None:
        """Return the chat of a line whose first parameter is a room, or our nick."""
        if self.room_of(target := line.param(0)) or not self.is_me(target):
            return self._room_chat_id(target)
        if line.tags.get("account"):
            return self._sender_id(line)
        return self.guest_chat_id(*split_mask(line.source))

    def _room_chat_id(self, target: str) -> str | None:
        room = self.room_of(target)
        return target.removesuffix(room) + self._spelling(room) if room else None

    def _is_replay(self, line: Line) -> bool:
        # With the capabilities that we ask for, only history is in a batch once multiline ones are joined.
        time, start = _time(line), self._connected_at
        return "batch" in line.tags or bool(time and start and start - time > REPLAY_MARGIN)

    def _spelling(self, room: str) -> str:
        """Spell a room as the configuration does, so that `allow_chats` can too."""
        folded = self.fold(room)
        return next((name for name in self._configured_rooms if self.fold(name) == folded), folded)

    def _mention(self, content: str) -> str | None:
        found = _ADDRESS.match(content)
        if found and found[1] != found[2] and self.fold(found[2]) == self.fold(self.nick):
            return found[1]
        return None


def _time(line: Line) -> datetime | None:
    with suppress(KeyError, ValueError):
        time = datetime.fromisoformat(line.tags["time"])
        return time if time.tzinfo and 1 < time.year < 9999 else None
    return None
