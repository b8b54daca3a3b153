"""pywa, an independent client, as a check on the fake."""

import anyio.to_thread
import pytest
import pywa
from fake_whatsapp import APP_SECRET, GROUP, NUMBER_ID, PHONE, TOKEN, USER, VERIFY_TOKEN
from whatsapp_driver import open_driver

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def driver():
    async with open_driver() as driver:
        yield driver


@pytest.fixture
def client(driver):
    client = pywa.WhatsApp(NUMBER_ID, TOKEN, server=None, verify_token=VERIFY_TOKEN, app_secret=APP_SECRET)
    # pywa has no setting for the server.
    with client.api._session as session:
        session.base_url = f"{driver.fake.url}/v26.0"
        yield client


@pytest.fixture
def heard(driver, client):
    messages = []
    client.on_message(lambda _, message: messages.append(message))

    async def deliver(request):
        signature = request.headers[driver.signature_header]
        assert client.webhook_update_validator(request.body, signature) is None
        client.webhook_update_handler(request.body)

    driver.deliver = deliver
    return messages


async def test_pywa_receives_through_the_fake(driver, heard):
    await driver.say("hello", place="group", mention=True)
    await driver.say("a file", file=driver.sample_file)
    text, file = heard
    assert (text.text, text.chat.id, text.reply_to_message.id) == ("hello", GROUP, "wamid.earlier")
    assert (text.from_user.bsuid, text.from_user.wa_id, text.from_user.name) == (USER, PHONE, "Mara")
    assert (file.caption, file.document.filename) == ("a file", driver.sample_file.filename)
    assert await anyio.to_thread.run_sync(file.document.get_bytes) == driver.sample_file.data


async def test_pywa_sends_through_the_fake(driver, client, heard):
    await driver.say("hello", place="group")
    said = await driver.say("hello")

    def send():
        client.indicate_typing(said.id)
        sent = [client.send_message(chat, "hi") for chat in (USER, f"+{PHONE}", GROUP)]
        sent.append(client.send_document(USER, b"%PDF", filename="a.pdf", mime_type="application/pdf"))
        driver.fake.open_chats.clear()
        with pytest.raises(pywa.errors.ReEngagementMessage):
            client.send_message(USER, "too late")
        return [message.id for message in sent]

    ids = await anyio.to_thread.run_sync(send)
    assert [each[:2] for each in driver.fake.sent] == list(zip((USER, USER, GROUP, USER), ids, strict=True))
    assert (await driver.seen(USER))[-1].files[0].data == b"%PDF"
    assert driver.fake.marked_read == [said.id]


async def test_pywa_reads_a_quote_a_forward_an_edit_and_a_delete(driver, client, heard):
    client.on_edited_message(lambda _, edit: heard.append(edit))
    client.on_deleted_message(lambda _, delete: heard.append(delete))
    first, reply = await driver.say_quoting("why?", "lunch at 12")
    await driver.say_forwarding("their words")
    await driver.edit_said(reply, "why not?")
    await driver.delete_said(reply)
    original, quoting, forward, edit, delete = heard
    assert (original.from_user.bsuid, quoting.reply_to_message.id) == (first.sender_id, first.id)
    assert (forward.forwarded, forward.text) == (True, "their words")
    assert (edit.message.text, edit.chat.id) == ("why not?", GROUP)
    assert edit.original_message_id == delete.original_message_id == reply.id


async def test_pywa_sends_buttons_and_reads_a_click(driver, client, heard):
    await driver.say("hello", place="group")
    await driver.say("hello")
    client.on_callback_button(lambda _, click: heard.append(click))
    buttons = [pywa.types.Button("Yes", "y"), pywa.types.Button("No", "n")]

    def send():
        for chat, text in ((GROUP, "Sure?"), (USER, "🍎" * 513)):
            with pytest.raises(pywa.errors.WhatsAppError, match="not valid"):
                client.send_message(chat, text, buttons=buttons)
        return client.send_message(USER, "Sure?", buttons=buttons)

    question = await anyio.to_thread.run_sync(send)
    assert driver.choices(USER) == ["Yes", "No"]
    await driver.click(USER, "No", USER)
    click = heard[-1]
    assert (click.data, click.title, click.from_user.bsuid) == ("n", "No", USER)
    assert click.reply_to_message.id == question.id
