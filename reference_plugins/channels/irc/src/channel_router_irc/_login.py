"""Registering a connection: capabilities, SASL and a nick. No I/O."""

import base64

import attrs

from channel_router_irc._config import Config
from channel_router_irc._lines import Line
from channel_sdk import FatalError, TemporaryError

#: Each of these may be used only with the other.
_NEEDS = {"draft/message-redaction": "message-tags", "draft/multiline": "batch"}
WANTED_CAPABILITIES = frozenset(
    {"account-tag", "batch", "chghost", "echo-message", "message-tags", "sasl", "server-time", *_NEEDS}
)
#: Characters of base64 in one AUTHENTICATE line.
SASL_CHUNK = 400
#: Other nicks to try while the configured one is taken.
MAX_FALLBACK_NICKS = 9

_SASL_ADVICE = "check `account` and `password`"
_FATAL_ADVICE = {
    "464": "check `server_password`",
    "465": "ask the network's staff",
    "902": _SASL_ADVICE,
    "904": _SASL_ADVICE,
    "905": _SASL_ADVICE,
}


@attrs.define
class Login:
    """Send `opening()`, then what `answer` gives for each received line, until `is_done`.

    After that, `answer` is for CAP lines alone: a server withdraws and offers capabilities as it runs.
    """

    _config: Config
    capabilities: set[str] = attrs.field(factory=set, init=False)
    is_done: bool = attrs.field(default=False, init=False)
    _offered: set[str] = attrs.field(factory=set, init=False)
    _is_authenticated: bool = attrs.field(default=False, init=False)
    _has_bad_nick: bool = attrs.field(default=False, init=False)
    _fallback_nicks: int = attrs.field(default=0, init=False)

    def opening(self) -> list[Line]:
        password = self._config.server_password
        return [
            Line.of("CAP", "LS", "302"),
            *([Line.of("PASS", password.reveal())] if password else []),
            Line.of("NICK", self._config.nick),
            Line.of("USER", "router", "0", "*", "Channel Router"),
        ]

    def answer(self, line: Line) -> list[Line]:
        if advice := _FATAL_ADVICE.get(line.command):
            raise FatalError(f"the server refused the login: {line.reason}; {advice}")
        match line.command:
            case "ERROR" if "password" in line.param(-1).lower():  # ngIRCd sends no 464
                raise FatalError(f"the server refused the login: {line.param(-1)}; {_FATAL_ADVICE['464']}")
            case "ERROR":
                raise TemporaryError(f"the server closed the connection: {line.param(-1)}")
            case "CAP":
                return self._negotiate(line)
            case "AUTHENTICATE":
                return self._credentials()
            case "903":
                self._is_authenticated = True
                return [Line.of("CAP", "END")]
            case "906":  # as while the network's services are away
                raise TemporaryError(f"the server aborted the login: {line.reason}")
            # It also means a nick that services hold for a while, so a variant is tried first.
            case "432" if self._has_bad_nick:
                raise FatalError(f"the server refused the login: {line.reason}; choose another `nick`")
            case "432" | "433" | "436" | "437":
                self._has_bad_nick |= line.command == "432"
                return [Line.of("NICK", self._fallback_nick(line.param(1)))]
            case "376" | "422":  # the end of the message of the day, or the lack of one
                if self._config.password and not self._is_authenticated:
                    # Not fatal: a network withdraws SASL while its services are down.
                    raise TemporaryError(
                        "the server offers no SASL login; if it never does, remove `password`"
                    )
                self.is_done = True
        return []

    def _negotiate(self, line: Line) -> list[Line]:
        names = {word.partition("=")[0] for word in line.param(-1).split()} & WANTED_CAPABILITIES
        if self.is_done or not self._config.password:
            names.discard("sasl")
        match line.param(1):
            case "NEW" if not self.is_done:
                return []
            case "LS" | "NEW":
                self._offered |= names
                if line.param(2) == "*":  # more follows
                    return []
                missing = self._offered - self.capabilities
                if usable := [name for name in missing if _NEEDS.get(name, name) in self._offered]:
                    return [Line.of("CAP", "REQ", " ".join(sorted(usable)))]
            case "ACK":
                self.capabilities |= names
                if "sasl" in names:
                    return [Line.of("AUTHENTICATE", "PLAIN")]
            case "DEL":
                self._offered -= names
                self.capabilities -= names
                return []
        return [] if self.is_done else [Line.of("CAP", "END")]

    def _credentials(self) -> list[Line]:
        if not self._config.password:
            return []
        account = self._config.account or self._config.nick
        text = base64.b64encode(f"\0{account}\0{self._config.password.reveal()}".encode()).decode()
        # A full last chunk is followed by an empty one, which is written as "+".
        starts = range(0, len(text) + 1, SASL_CHUNK)
        return [Line.of("AUTHENTICATE", text[start : start + SASL_CHUNK] or "+") for start in starts]

    def _fallback_nick(self, refused: str) -> str:
        self._fallback_nicks += 1
        if self._fallback_nicks > MAX_FALLBACK_NICKS:
            raise TemporaryError(f"the nick {self._config.nick} and its variants are taken")
        # Every server takes nine characters. The limit is not yet known, so a longer nick does not grow.
        nick = self._config.nick
        return f"{nick[: max(8, min(len(nick), len(refused)) - 1)]}{self._fallback_nicks}"
