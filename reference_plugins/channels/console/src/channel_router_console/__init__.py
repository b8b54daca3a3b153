"""A chat in the terminal: lines come from standard input, and replies go to standard output."""

__version__ = "0.2.0"

import os
import sys
from typing import TextIO

import anyio
import attrs
from attrs.validators import min_len

from channel_router_console._input import MAX_LINE_BYTES, read_lines
from channel_router_console._screen import Screen, escape_controls
from channel_sdk import ChannelManifest, Emit, FatalError, Host, InboundMessage, hookimpl

CHAT_ID = "console"


@attrs.frozen
class Config:
    #: The sender id of every line, as allow_from and roles know it.
    sender: str = attrs.field(default="you", validator=min_len(1), metadata={"allow_from": True})
    #: Treat the lines as group messages, so that trigger rules apply. Otherwise they are a DM.
    group: bool = False


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1, config_type=Config, edit_interval=0.1, is_local=True, paste_cut_length=0
    )


@hookimpl
def create(config: Config, host: Host) -> "Console":
    # A pipe cannot take text back, so it gets no `edit_message`, and with that no streaming.
    kind = TerminalConsole if sys.stdout.isatty() else Console
    return kind(config, host, sys.stdin, sys.stdout)


@attrs.define
class Console:
    _config: Config
    _host: Host
    _input: TextIO
    _output: TextIO
    _screen: Screen = attrs.field(factory=Screen, init=False, repr=False)
    _writing: anyio.Lock = attrs.field(factory=anyio.Lock, init=False, repr=False)

    @hookimpl
    async def run(self, emit: Emit) -> None:
        async for line in read_lines(self._input.fileno()):
            self._screen.interrupt()
            if line is None:
                self._host.logger.warning("skipped a line of more than %d bytes", MAX_LINE_BYTES)
            elif line.strip():
                await emit(InboundMessage(CHAT_ID, self._config.sender, line, is_group=self._config.group))

    @hookimpl
    async def send_message(self, text: str) -> str:
        text = escape_controls(text)
        async with self._writing:
            await self._write(text + "\n")
            return self._screen.add(text)

    @hookimpl
    async def forget(self, sender_id: str | None, chat_id: str | None) -> str | None:
        count = self._screen.forget() if chat_id == CHAT_ID or sender_id == self._config.sender else 0
        return f"erased {count:,} of the recent replies" if count else None

    async def _write(self, text: str) -> None:
        try:
            # In a thread, so that a reader who has paused holds up no other channel.
            await anyio.to_thread.run_sync(lambda: print(text, end="", file=self._output, flush=True))
        except BrokenPipeError:
            raise FatalError("nothing is reading standard output any more") from None


class TerminalConsole(Console):
    @hookimpl
    async def edit_message(self, message_id: str, text: str) -> None:
        async with self._writing:
            size = os.get_terminal_size(self._output.fileno())
            await self._write(self._screen.replace(message_id, escape_controls(text), size))
