"""slack-sdk's own socket client and uploader, as a check on the fake."""

import pytest
from fake_slack import APP_TOKEN, BOT_TOKEN, GROUP, FakeSlack
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.web.async_client import AsyncWebClient

from channel_sdk.testing import eventually


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_slack_sdk_receives_acknowledges_reconnects_and_uploads(anyio_backend):
    heard = []

    async def listener(client, request):
        heard.append(request.payload["event"]["text"])
        await client.send_socket_mode_response(SocketModeResponse(request.envelope_id))

    async with FakeSlack() as fake:
        web = AsyncWebClient(BOT_TOKEN, f"{fake.url}/api")
        client = SocketModeClient(APP_TOKEN, web_client=web)
        web.proxy = client.proxy = None
        client.socket_mode_request_listeners.append(listener)
        try:
            await client.connect()
            [old] = await eventually(lambda: fake.sockets, "a socket")
            await old.send_json({"type": "disconnect", "reason": "refresh_requested"})
            await eventually(lambda: fake.sockets and old not in fake.sockets, "the next socket")
            await fake.post("question")
            await web.chat_postMessage(channel=GROUP, text="answer")
            upload = await web.files_upload_v2(channel=GROUP, filename="a.txt", content=b"bytes")
            await eventually(lambda: not fake.unacknowledged, "acknowledgements")
        finally:
            await client.close()
        assert heard == ["question", "answer", ""]
        assert fake.files[upload["file"]["id"]].data == b"bytes"
