"""Tencent's own Python SDK checks the fake."""

import random

import aiohttp
import httpx
import pytest
from fake_qqbot import APP_ID, CHANNEL, GROUP, MEMBER, SECRET, USER
from qqbot_agent_sdk import (
    EventParser,
    MediaUploader,
    QQApiClient,
    QQWebSocket,
    WSCallbacks,
    api_client,
    websocket,
)
from qqbot_agent_sdk.dto import MediaInfo, MessageToCreate
from qqbot_driver import GuildDriver, open_driver

from channel_sdk.testing import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def driver():
    async with open_driver() as driver:
        yield driver


@pytest.fixture
async def api(driver, monkeypatch):
    monkeypatch.setattr(api_client, "API_BASE", driver.settings["api_url"])
    monkeypatch.setattr(api_client, "TOKEN_URL", driver.settings["token_url"])
    async with httpx.AsyncClient(trust_env=False) as http:
        api = QQApiClient(APP_ID, SECRET)
        api.setup(http)
        yield api


async def test_sdk_receives_resumes_and_replies_through_the_fake(driver, api, monkeypatch):
    monkeypatch.setattr(websocket, "RECONNECT_BACKOFF", [0])
    events, sessions = [], [(None, None)]

    async def take(kind, data):
        events.append(EventParser.parse(kind, data))

    unused = ("on_connected", "on_disconnected", "on_fatal_error", "set_heartbeat_interval", "fail_pending")
    socket = QQWebSocket(
        WSCallbacks(
            on_message_event=take,
            get_token=api.ensure_token_sync,
            clear_token=api.clear_token,
            get_gateway_url=api.get_gateway_url_sync,
            get_session=lambda: sessions[-1],
            set_session=lambda *session: sessions.append(session),
            **dict.fromkeys(unused, lambda *_: None),
        )
    )
    async with aiohttp.ClientSession() as http:
        await socket.open(await api.get_gateway_url(), http)
        socket.start_listeners()
        try:
            await eventually(lambda: sessions[-1][0], "a session")
            await driver.drop_link()
            await driver.say("one", file=driver.sample_file)
            await driver.say("two", place="group", mention=True)
            await GuildDriver(driver.fake).say("three")
            await eventually(lambda: len(events) == 3, "the events")
        finally:
            await socket.stop()
    assert driver.fake.gateway.logins == ["identify", "resume"]
    dm, group, guild_dm = events
    assert (dm.user_id, dm.content, dm.attachments[0].filename) == (USER, "one", "sample.pdf")
    assert (group.chat_id, group.user_id, group.content) == (GROUP, MEMBER, "two")
    assert (guild_dm.chat_scope, guild_dm.content) == ("dm", "three")

    in_guild = await GuildDriver(driver.fake).say("four", place="group", mention=True)
    await api.send_typing(USER, dm.message_id)
    replies = [
        ("c2c", USER, dm.message_id),
        ("group", GROUP, group.message_id),
        ("guild", CHANNEL, in_guild.id),
    ]
    for kind, chat, message_id in replies:
        await api.send_text(kind, chat, kind, reply_to=message_id, markdown=False, retries=1)
    assert [sent.text for sent in driver.fake.sent] == ["c2c", "group", "guild"]
    assert len(driver.fake.typing) == 1


async def test_sdk_uploads_in_parts_through_the_fake(driver, api, tmp_path):
    (tmp_path / "big.bin").write_bytes(data := random.Random(1).randbytes(10_500_000))
    said = await driver.say("hello")
    async with httpx.AsyncClient(trust_env=False) as http:
        info = await MediaUploader(api, http).upload("c2c", USER, str(tmp_path / "big.bin"), 4)
    await api.post_c2c_message(USER, MessageToCreate(msg_type=7, msg_id=said.id, media=MediaInfo(info)))
    assert [sent.file.data for sent in driver.fake.sent] == [data]
