"""A fake channel whose webhook is a message's fields as JSON. A GET echoes its `challenge`."""

import json

from channel_sdk import ChannelManifest, InboundMessage, WebhookResponse, hookimpl


@hookimpl
def manifest():
    return ChannelManifest(api_version=1)


@hookimpl
def create():
    return Doorbell()


class Doorbell:
    def __init__(self):
        self.requests, self.sent = [], []

    @hookimpl
    async def handle_webhook(self, request, emit):
        self.requests.append(request)
        if request.method == "GET":
            return WebhookResponse(202, request.query["challenge"].encode(), "application/json")
        await emit(InboundMessage(**json.loads(request.body)))
        return WebhookResponse()

    @hookimpl
    async def send_message(self, text):
        self.sent.append(text)
