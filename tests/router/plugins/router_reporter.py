"""An agent that keeps its last turn's message, to post about it later."""

from channel_sdk import AgentManifest, hookimpl

latest = None


@hookimpl
def manifest():
    return AgentManifest(api_version=1)


@hookimpl
def create(host):
    return Reporter(host)


class Reporter:
    last_words = None

    def __init__(self, host):
        self.host = host

    async def post(self, text):
        return await self.host.post(self.message, text)

    @hookimpl
    async def start(self):
        global latest
        latest = self

    @hookimpl
    async def respond(self, turn):
        self.message = turn.message
        return "begun"

    @hookimpl
    async def stop(self):
        if self.last_words:
            await self.post(self.last_words)
