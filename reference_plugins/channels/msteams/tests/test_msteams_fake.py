"""Microsoft's own SDK receives and sends through the fake, so that the fake is not only our belief."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace

import httpx
import pytest
from fake_msteams import APP_ID, APP_SECRET, BOT, CHANNEL, DM, GROUP, TENANT
from microsoft_teams.api import (
    ActivityTypeAdapter,
    ApiClient,
    ClientCredentials,
    FileDownloadInfo,
    MessageActivityInput,
    TypingActivityInput,
)
from microsoft_teams.api.auth.cloud_environment import PUBLIC
from microsoft_teams.api.clients.bot.token_client import BotTokenClient
from microsoft_teams.common.http import Client, ClientOptions
from msteams_driver import JUN_ID, THREAD, USER_ID, open_driver

from channel_sdk import WebhookResponse

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:The bot client is deprecated")]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def driver():
    async with open_driver() as driver:
        driver.received = []

        async def receive(request):
            driver.received.append(ActivityTypeAdapter.validate_python(json.loads(request.body)))
            return WebhookResponse()

        driver.deliver = receive
        yield driver


@asynccontextmanager
async def microsofts_client(fake):
    login = Client()
    async with login.http:
        tokens = BotTokenClient(login, cloud=replace(PUBLIC, login_endpoint=fake.url))
        token = await tokens.get(
            ClientCredentials(client_id=APP_ID, client_secret=APP_SECRET, tenant_id=TENANT)
        )
    api = ApiClient(fake.service_url, ClientOptions(token=token.access_token))
    async with api.http.http:
        yield api.conversations


async def test_sdk_reads_a_mention_and_answers_in_its_thread(driver):
    await driver.say("hello", place="thread", mention=True)
    [message] = driver.received
    assert message.is_recipient_mentioned()
    assert (message.from_.aad_object_id, message.channel_data.tenant.id) == (USER_ID, TENANT)
    assert (message.recipient.id, message.service_url) == (BOT, driver.fake.service_url)
    async with microsofts_client(driver.fake) as conversations:
        thread = message.conversation.id
        await conversations.create_activity(thread, TypingActivityInput())
        sent = await conversations.create_activity(thread, MessageActivityInput(text="draft"))
        await conversations.update_activity(
            thread, sent.id, MessageActivityInput(text="final").add_mention(message.from_)
        )
        [seen] = await driver.seen(CHANNEL)
        assert (seen.text, seen.thread_id, seen.pings) == ("finalMara", THREAD, ["<at>Mara</at>"])
        await conversations.delete_activity(thread, sent.id)
    assert await driver.seen(CHANNEL) == []


async def test_sdk_reads_a_quote_an_edit_and_a_delete_and_looks_up_the_author(driver):
    first, reply = await driver.say_quoting("why?", "lunch at 12")
    await driver.edit_said(reply, "why not?")
    await driver.delete_said(reply)
    _, quoting, edit, delete = driver.received
    [quote] = (each.quoted_reply for each in quoting.get_quoted_messages())
    assert (quote.message_id, quote.preview, quote.model_extra) == (first.id, "lunch at 12", {})
    assert (edit.text, edit.id, delete.id) == ("why not?", reply.id, reply.id)
    async with microsofts_client(driver.fake) as conversations:
        assert (await conversations.get_member_by_id(GROUP, quote.sender_id)).aad_object_id == JUN_ID


async def test_sdk_reads_a_shared_file(driver):
    await driver.say("", file=driver.sample_file)
    info = FileDownloadInfo.model_validate(driver.received[0].attachments[1].content)
    async with httpx.AsyncClient() as http:
        assert (await http.get(info.download_url)).content == driver.sample_file.data


async def test_fake_refuses_what_teams_would(driver):
    async with microsofts_client(driver.fake) as conversations:
        for chat_id, text, status in (
            (CHANNEL, "🚀" * 28_000, 413),
            (DM[:4], "hello", 404),
            (CHANNEL, "", 400),
        ):
            with pytest.raises(httpx.HTTPStatusError, match=str(status)):
                await conversations.create_activity(chat_id, MessageActivityInput(text=text))
        driver.fake.tokens.clear()
        with pytest.raises(httpx.HTTPStatusError, match="401"):
            await conversations.create_activity(CHANNEL, MessageActivityInput(text="hello"))
