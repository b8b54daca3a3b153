"""The fake is held to somebody else's reading of the Bot API."""

import pytest
import telegram
from fake_telegram import GROUP, SUPERGROUP, TOKEN, TOPIC
from telegram_driver import open_driver
from telegram_rules import check_call, check_result, description

from channel_sdk import Attachment

needs_description = pytest.mark.skipif(not description(), reason="the Bot API's description is absent")


@pytest.fixture
def anyio_backend():
    return "asyncio"


def client(fake, token=TOKEN):
    return telegram.Bot(token, base_url=f"{fake.url}/bot", base_file_url=f"{fake.url}/file/bot")


@pytest.mark.anyio
async def test_python_telegram_bot_receives_and_sends():
    async with open_driver() as driver, client(driver.fake) as bot:
        said = await driver.say(
            "look", place="thread", mention=True, file=Attachment("a.txt", "text/plain", b"in")
        )
        [update] = await bot.get_updates(timeout=1, allowed_updates=["message"])
        message = update.message
        assert list(message.parse_caption_entities().values()) == [bot.name]
        assert await (await message.document.get_file()).download_as_bytearray() == b"in"
        assert await bot.get_updates(offset=update.update_id + 1) == ()
        assert not (await bot.get_webhook_info()).url

        await message.reply_chat_action("typing")
        answer = await message.reply_html("<b>a</b> &lt; b")
        assert (answer.text, answer.message_thread_id) == ("a < b", TOPIC)
        await answer.edit_text("done", parse_mode="HTML")
        await message.reply_document(b"out", filename="b.txt")
        text, file = await driver.seen(said.chat_id)
        assert (text.text, text.thread_id) == ("done", said.thread_id)
        assert file.files == [Attachment("b.txt", "text/plain", b"out")]


@pytest.mark.anyio
async def test_python_telegram_bot_understands_the_refusals():
    async with open_driver() as driver, client(driver.fake) as bot:
        for text, reason in [("a" * 4097, "too long"), ("<b>open", "parse entities"), ("<b> </b>", "empty")]:
            with pytest.raises(telegram.error.BadRequest, match=reason):
                await bot.send_message(GROUP["id"], text, parse_mode="HTML")
        await driver.throttle(3)
        with pytest.raises(telegram.error.RetryAfter, match="3"):
            await bot.send_message(GROUP["id"], "hi", parse_mode="HTML")
        driver.fake.migrate()
        with pytest.raises(telegram.error.ChatMigrated, match=str(SUPERGROUP["id"])):
            await bot.send_message(GROUP["id"], "hi", parse_mode="HTML")
        driver.fake.webhook_url = "https://example.org/hook"
        with pytest.raises(telegram.error.Conflict):
            await bot.get_updates()
        stranger = client(driver.fake, driver.wrong_credentials["token"])
        with pytest.raises(telegram.error.InvalidToken):
            await stranger.initialize()
        await stranger.shutdown()


@needs_description
@pytest.mark.parametrize(
    "parameters",
    [
        {"chat_id": 1},
        {"chat_id": 1, "text": "hi", "thread_id": 2},
        {"chat_id": 1, "text": "hi", "reply_parameters": {"message_id": "2"}},
    ],
)
def test_a_request_that_departs_from_the_description_is_caught(parameters):
    with pytest.raises(AssertionError):
        check_call("sendMessage", parameters)


@needs_description
@pytest.mark.anyio
async def test_the_fakes_answers_fit_the_description():
    async with open_driver() as driver:
        await driver.say("hi", place="thread", mention=True)
        check_result("getUpdates", await driver.fake.on_getUpdates())
        check_result("getMe", await driver.fake.on_getMe())
        check_result("getWebhookInfo", await driver.fake.on_getWebhookInfo())
