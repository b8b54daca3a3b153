"""The settings of one MCP server."""

import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

import attrs
from attrs.validators import gt, le, optional

from channel_sdk import Secret
from channel_sdk.validators import one_word, secure_url

#: As in pyproject.toml. Something else may have installed an older one.
LOWEST_LIBRARY = (2, 4)

#: No dot, which ends it in `SERVER.tool`, and no two underscores, which end it on the wire.
_SERVER_NAME = re.compile(r"(?=.{1,32}\Z)[A-Za-z](_?[A-Za-z0-9-])*")
_ONLY_WITH = {
    "command": ("cwd", "env", "secret_env"),
    "url": ("token", "headers", "secret_headers", "allow_unencrypted"),
}


def revealed(values: Mapping[str, str | Secret]) -> dict[str, str]:
    return {name: value.reveal() if isinstance(value, Secret) else value for name, value in values.items()}


def _check_variables(_config: object, _field: object, variables: Mapping[str, str | Secret]) -> None:
    for name, value in revealed(variables).items():
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"the variable {name!r} needs a name without '=', and no NUL character")


def _check_headers(_config: object, _field: object, headers: Mapping[str, str | Secret]) -> None:
    for name, value in revealed(headers).items():
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch("[!-~]([ -~]*[!-~])?", value)):
            raise ValueError(
                f"the header {name!r} needs a name of one word, and a value of one line of ASCII"
            )


@attrs.frozen
class McpServer:
    #: The program and its arguments, for stdio. No shell reads them.
    command: tuple[str, ...] = ()
    #: The folder in which the program runs, if not the router's.
    cwd: Path | None = None
    # Apart, because a secret is redacted from replies, which would garble every path under HOME.
    #: The program's environment. It inherits nothing, so give it PATH and HOME if it needs them.
    env: Mapping[str, str] = attrs.field(factory=dict, validator=_check_variables, repr=False)
    #: More variables, whose values are redacted from logs, results and replies.
    secret_env: Mapping[str, Secret] = attrs.field(factory=dict, validator=_check_variables)
    #: The address, for streamable HTTP, with no query.
    url: str | None = attrs.field(default=None, validator=optional(secure_url(unless="allow_unencrypted")))
    #: Sent to the url as a bearer token.
    token: Secret | None = attrs.field(default=None, validator=one_word)
    #: Further headers of each request.
    headers: Mapping[str, str] = attrs.field(factory=dict, validator=_check_headers, repr=False)
    #: More headers, whose values are redacted.
    secret_headers: Mapping[str, Secret] = attrs.field(factory=dict, validator=_check_headers)
    #: Lets url be plain http:// to another machine, on a network that you trust.
    allow_unencrypted: bool = False
    #: The server's own names of the tools to offer, with * and ? as wildcards.
    tools: tuple[str, ...] = ("*",)
    #: Seconds for one call.
    timeout: float = attrs.field(default=60, validator=[gt(0), le(86_400)])

    def __attrs_post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give the server either a command or a url")
        unused = "url" if self.command else "command"
        if stray := [key for key in _ONLY_WITH[unused] if getattr(self, key)]:
            raise ValueError(f"only a server with a {unused} takes {' and '.join(stray)}")
        if self.token and "authorization" in map(str.lower, [*self.headers, *self.secret_headers]):
            raise ValueError("give either token or the header Authorization")


def check_servers(_config: object, _field: object, servers: Mapping[str, McpServer]) -> None:
    for name in servers:
        if not _SERVER_NAME.fullmatch(name):
            raise ValueError(
                f"name the MCP server {name!r} with a letter and up to 31 more letters, digits, hyphens "
                "and single underscores between them"
            )
    if servers and _library_version() < LOWEST_LIBRARY:
        # No command by the distribution's name: an index may have a stranger's package under it.
        raise ValueError(
            f"MCP servers need the library mcp {'.'.join(map(str, LOWEST_LIBRARY))} or later; add the extra "
            "'mcp' to your install, as docs/install.md says: in a clone, pip install \".[mcp]\""
        )


def _library_version() -> tuple[int, ...]:
    try:
        return tuple(map(int, re.findall(r"\d+", metadata.version("mcp"))))
    except metadata.PackageNotFoundError:
        return ()
