"""A fake channel whose platform is a folder: it reads `in.jsonl` and appends to `out.jsonl`."""

import json
from pathlib import Path

import anyio
import attrs

from channel_sdk import (
    ChannelManifest,
    FatalError,
    InboundMessage,
    PermanentError,
    Secret,
    TemporaryError,
    hookimpl,
)


@attrs.frozen
class Config:
    folder: Path = Path()
    token: Secret | None = None


@hookimpl
def manifest():
    return ChannelManifest(api_version=1, config_type=Config, max_message_length=40, length_unit="utf8")


@hookimpl
def create(config, host):
    return Spool(config, host)


class Spool:
    def __init__(self, config, host):
        self.config, self.host = config, host

    def write(self, name, value):
        with (self.config.folder / name).open("a") as file:
            file.write(json.dumps(value) + "\n")

    @hookimpl
    async def start(self):
        token = self.config.token.reveal() if self.config.token else ""
        self.write("life.jsonl", f"start {token}".strip())
        self.host.allows("anyone")
        if token.startswith("wrong"):
            raise FatalError(f"the token {token} was refused")
        if token.startswith("doubtful"):
            self.host.logger.warning("could not try %s", token)
        if token.endswith("banned"):
            self.host.logger.error("cannot join the room")

    @hookimpl
    async def stop(self):
        self.write("life.jsonl", "stop")

    @hookimpl
    async def run(self, emit):
        with (self.config.folder / "in.jsonl").open("a+") as file:
            file.seek(0)
            unread = ""
            while True:
                *lines, unread = (unread + file.read()).split("\n")
                for line in lines:
                    fields = json.loads(line)
                    if "bounce" in fields:
                        await self.host.report_failure("dm", fields["bounce"], "the number is closed")
                    else:
                        await emit(InboundMessage(**fields))
                await anyio.sleep(0.01)

    @hookimpl
    async def send_message(self, text):
        if "REFUSE" in text and not (self.config.folder / "fixed").exists():
            raise PermanentError("refused \x1b[31m[bold]")
        if "LATER" in text and not (self.config.folder / "fixed").exists():
            raise TemporaryError("throttled", retry_after=3000)
        self.write("out.jsonl", text)
        return f"sent:{text}"
