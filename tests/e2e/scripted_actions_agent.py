"""An agent that does what the last words of a message say."""

from channel_sdk import AgentManifest, Attachment, hookimpl


def code_lines(count):
    return [f"    total_{n} = add(total_{n - 1}, {'9' * 24}) * rate[{n}]" for n in range(1, count + 1)]


@hookimpl
def manifest():
    return AgentManifest(api_version=1)


@hookimpl
def create():
    return ScriptedActions()


class ScriptedActions:
    @hookimpl
    async def respond(self, turn):
        for file in turn.message.attachments:
            received = await turn.read_attachment(file)
            return f"got {len(received.data)} bytes, sum {sum(received.data)}"
        match turn.message.content.split():
            case [*_, "code", count]:
                return "Here:\n\n```py\n" + "\n".join(code_lines(int(count))) + "\n```\n\nDone."
            case [*_, "send", filename, media_type, data]:
                await turn.send_attachment(Attachment(filename, media_type, bytes.fromhex(data)))
                return None
            case [*_, "context"]:
                return "earlier: " + " / ".join(message.content for message in turn.context)
            case [*_, "repeat", count, text]:
                return text * int(count)
            case [*_, word]:
                return f"heard {word}"
