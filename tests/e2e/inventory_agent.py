"""An agent that lists what a turn brought: its context, words and quotes, with their files."""

from channel_sdk import AgentManifest, hookimpl


@hookimpl
def manifest():
    return AgentManifest(api_version=1)


@hookimpl
def create():
    return Inventory()


class Inventory:
    @hookimpl
    async def respond(self, turn):
        async def describe(kind, part):
            files = [(await turn.read_attachment(file)).data.decode() for file in part.attachments]
            return " ".join([kind, *part.content.split(), *files])

        parts = [await describe("earlier", message) for message in turn.context]
        parts.append(await describe("said", turn.message))
        for quote in turn.message.quotes:
            kind = "forward" if quote.is_forward else "root" if quote.is_thread_root else "quote"
            parts.append("omitted" if quote.omitted else await describe(kind, quote))
        return ", ".join(parts)
