"""An agent of api_version 1. Frozen: never edit it."""

import attrs

from channel_sdk import AgentManifest, Attachment, hookimpl


@attrs.frozen
class Config:
    greeting: str


@hookimpl
def manifest():
    return AgentManifest(api_version=1, config_type=Config)


@hookimpl
def create(config, host):
    return Agent(config, host)


@attrs.frozen
class Agent:
    config: Config
    host: object

    @hookimpl
    async def respond(self, turn):
        message = turn.message
        if message.attachments:
            await turn.stream("Reading.")
            file = await turn.read_attachment(message.attachments[0])
            return f"{file.filename} says {await turn.read_text(message.attachments[0])}"
        if message.content == "export":
            if await turn.confirm("Export it?"):
                await turn.mark_side_effect()
                await turn.send_attachment(Attachment("out.txt", "text/plain", b"exported"))
            return None
        if message.is_group:
            await self.host.storage.set(f"{turn.session_id}/{turn.id}", True)
            turns = len(await self.host.storage.items(turn.session_id))
            context = "+".join(earlier.content for earlier in turn.context)
            return (
                f"{self.config.greeting} {message.sender_name} ({turn.role}), turn {turns}, after {context}"
            )
        return f"<internal>an echo</internal>{turn.prompt}"
