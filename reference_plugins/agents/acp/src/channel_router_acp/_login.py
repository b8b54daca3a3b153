"""Logging the agent in, by a method that needs no person."""

from collections.abc import Sequence

import anyio
import attrs
from acp import schema
from acp.client.connection import ClientSideConnection

from channel_router_acp._errors import listed
from channel_sdk import ChannelRouterError, FatalError

#: The code of the error with which an agent asks for a login.
AUTH_REQUIRED = -32000
#: Seconds for a login.
LOGIN_SECONDS = 30.0
#: Codex and Gemini CLI then open none.
NO_BROWSER = {"NO_BROWSER": "1"}

# ACP does not mark the methods that need a person, other than those for a terminal.
_WITH_A_PERSON = frozenset(("chat-gpt", "chat-gpt-device-code", "oauth-personal", "opencode-login"))


@attrs.frozen
class Login:
    _connection: ClientSideConnection
    _offered: Sequence[schema.TerminalAuthMethod | schema.AuthMethodAgent]

    @property
    def _usable(self) -> list[str]:
        # Not by its class: the library takes a method with no type for one of a terminal.
        ids = [method.id for method in self._offered if "type" not in method.model_fields_set]
        return [method for method in ids if method not in _WITH_A_PERSON]

    def check(self, method: str | None) -> None:
        if method is not None and method not in self._usable:
            usable = f"without a browser or a terminal it offers {listed(self._usable)}"
            raise FatalError(f"the agent cannot use the `auth_method` {method!r}; {usable}")

    def advice(self, method: str | None) -> str:
        if method is not None:
            return f"check that `secret_env` has the key for the `auth_method` {method!r}"
        choice = f" and set `auth_method` (it offers {listed(self._usable)})" if self._usable else ""
        return f"put its key in `secret_env`{choice}, or log it in and put HOME in `env`"

    async def log_in(self, method: str) -> None:
        with anyio.move_on_after(LOGIN_SECONDS):
            await self._connection.authenticate(method_id=method)
            return
        raise ChannelRouterError(f"the agent did not log in with {method!r} within {LOGIN_SECONDS:g} seconds")
