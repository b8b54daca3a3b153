"""twitchAPI, somebody else's client, receives and sends through the fake."""

import anyio
import pytest
from fake_twitch import BOT, CLIENT_ID, CLIENT_SECRET, REFRESH_TOKEN, STREAMER, USER, FakeTwitch, drop
from twitchAPI.eventsub.websocket import EventSubWebsocket
from twitchAPI.twitch import Twitch
from twitchAPI.type import AuthScope

from channel_sdk.testing import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def log_in(fake):
    """The access token is stale, so the client has to renew it."""
    urls = {"base_url": f"{fake.url}/helix/", "auth_base_url": f"{fake.url}/oauth2/"}
    client = await Twitch(CLIENT_ID, CLIENT_SECRET, authenticate_app=False, **urls)
    await client.set_user_authentication("stale", [AuthScope(scope) for scope in fake.scopes], REFRESH_TOKEN)
    return client


async def test_other_client_sends():
    async with FakeTwitch() as fake:
        client = await log_in(fake)
        assert [user.id async for user in client.get_users(logins=["ops", "nobody"])] == [STREAMER]
        question = await fake.chat("hello")
        sent = await client.send_chat_message(STREAMER, BOT, "hi", question["message_id"])
        assert (sent.is_sent, fake.events[sent.message_id]["message"]["text"]) == (True, "@mara hi")
        fake.refusals["messages"].append(drop("msg_rejected"))
        held = await client.send_chat_message(STREAMER, BOT, "rude")
        assert (held.is_sent, held.drop_reason.code) == (False, "msg_rejected")
        await client.send_whisper(BOT, USER, "psst")
        assert fake.whispers == [(USER, "psst")]


async def test_other_client_receives_across_a_hand_over():
    events = []

    async def hear(notification):
        events.append(notification.event)

    async with FakeTwitch() as fake:
        socket = EventSubWebsocket(await log_in(fake), connection_url=f"{fake.ws_url}/ws")
        await anyio.to_thread.run_sync(socket.start)
        try:
            await socket.listen_channel_chat_message(STREAMER, BOT, hear)
            await socket.listen_user_whisper_message(BOT, hear)
            root = await fake.chat("hello @Clawia", badges=["vip"])
            await fake.chat("again", parent_id=root["message_id"])
            await eventually(lambda: len(events) == 2, "both messages")
            [old] = fake.sessions
            await fake.hand_over()
            await eventually(lambda: socket.active_session.id != old.id, "the hand-over")
            await fake.whisper("psst")
            await eventually(lambda: len(events) == 3, "the whisper")
        finally:
            await socket.stop()
    first, reply, whisper = events
    assert (first.chatter_user_id, first.broadcaster_user_login) == (USER, "ops")
    assert (first.message.fragments[1].mention.user_id, first.badges[0].set_id) == (BOT, "vip")
    assert (reply.reply.parent_user_id, reply.reply.thread_message_id) == (USER, first.message_id)
    assert (whisper.from_user_id, whisper.whisper.text) == (USER, "psst")
