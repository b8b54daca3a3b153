"""An agent that answers with a JSON file of all that it was given."""

import json

import anyio

from channel_sdk import AgentManifest, Attachment, hookimpl


@hookimpl
def manifest():
    return AgentManifest(api_version=1, when_busy="collect")


@hookimpl
def create():
    return TurnDump()


class TurnDump:
    @hookimpl
    async def respond(self, turn):
        message = turn.message
        match message.content.split():
            case ["hold", port]:  # stay busy until the test hangs up
                async with await anyio.connect_tcp("127.0.0.1", int(port)) as link:
                    await anext(link, None)
        files = [*message.attachments, *(file for quote in message.quotes for file in quote.attachments)]
        given = {
            "prompt": turn.prompt,
            "content": message.content,
            "files": [await turn.read_text(f) for f in files],
        }
        await turn.send_attachment(Attachment("turn.json", "application/json", json.dumps(given).encode()))
