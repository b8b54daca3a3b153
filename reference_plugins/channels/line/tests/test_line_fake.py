"""LINE's own SDK and description check the fake."""

import json
import uuid

import pytest
from fake_line import GROUP, SECRET, SPECS, TOKEN, USER, validate
from line_driver import IN_GROUP, event, open_driver
from linebot.v3 import WebhookParser, messaging

from channel_router_line import Config, create
from channel_sdk import Choice, Secret
from channel_sdk.testing import FakeHost, make_message

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def driver():
    async with open_driver() as driver:
        yield driver


@pytest.fixture
async def webhooks(driver):
    requests = []

    async def keep(request):
        requests.append(request)

    driver.deliver = keep
    await driver.say("hello", place="group", mention=True, file=driver.sample_file)
    await driver.post(event("unsend", IN_GROUP, unsend={"messageId": "1"}))
    return requests


async def test_sdk_receives_and_sends_through_the_fake(driver, webhooks):
    parse = WebhookParser(SECRET).parse
    text, file, unsend = (e for r in webhooks for e in parse(r.body.decode(), r.headers["x-line-signature"]))
    assert (text.source.group_id, text.message.text) == (GROUP, "@Ada hello")
    assert text.message.mention.mentionees[0].is_self
    assert (file.message.file_name, unsend.unsend.message_id) == ("sample.pdf", "1")

    configuration = messaging.Configuration(host=driver.fake.url, access_token=TOKEN)
    async with messaging.AsyncApiClient(configuration) as client:
        api, messages = messaging.AsyncMessagingApi(client), [messaging.TextMessage(text="hi")]
        assert (await api.get_bot_info()).display_name == "Ada"
        assert (await api.get_group_summary(GROUP)).group_name == "Ops"
        assert (await api.get_group_member_profile(GROUP, USER)).display_name == "Mara"
        reply = messaging.ReplyMessageRequest(replyToken=text.reply_token, messages=messages)
        push = messaging.PushMessageRequest(to=USER, messages=messages)
        answers = [await api.reply_message(reply), await api.push_message(push, str(uuid.uuid4()))]
        assert [answer.sent_messages[0].id for answer in answers] == [id for _, id, _ in driver.fake.sent]
        with pytest.raises(messaging.ApiException, match="Invalid reply token"):
            await api.reply_message(reply)
        too_long = messaging.PushMessageRequest(to=USER, messages=[messaging.TextMessage(text="🍎" * 2501)])
        with pytest.raises(messaging.ApiException, match="5000"):
            await api.push_message(too_long, str(uuid.uuid4()))

        async def offer(label):
            item = messaging.QuickReplyItem(action=messaging.MessageAction(label=label, text="yes"))
            question = messaging.TextMessage(text="Sure?", quickReply=messaging.QuickReply(items=[item]))
            await api.push_message(
                messaging.PushMessageRequest(to=USER, messages=[question]), str(uuid.uuid4())
            )

        await offer("Yes")
        assert driver.choices(USER) == ["Yes"]
        with pytest.raises(messaging.ApiException, match="quick reply"):
            await offer("y" * 21)


async def test_our_requests_survive_the_sdk_models(driver):
    said = driver.message(IN_GROUP, text="hello")
    tokens = {"reply_token": said["replyToken"], "quote_token": said["message"]["quoteToken"]}
    channel = create(Config(Secret(SECRET), Secret(TOKEN), api_url=driver.fake.url), FakeHost())
    await channel.start()
    for _ in range(2):
        await channel.send_messages(
            GROUP, ["a", "b"], make_message(metadata=tokens), str(uuid.uuid4()), [Choice("Yes", "yes A2")]
        )
    await channel.send_typing(USER)
    await channel.stop()
    (_, reply), (_, push) = driver.fake.requests
    for model, body in [
        (messaging.ReplyMessageRequest, reply),
        (messaging.PushMessageRequest, push),
        (messaging.ShowLoadingAnimationRequest, driver.fake.animations[0]),
    ]:
        parsed = model.from_dict(body).to_dict()
        assert {name: parsed[name] for name in body} == body


@pytest.mark.skipif(not SPECS.exists(), reason="LINE's OpenAPI description is not at hand")
async def test_events_match_the_description(webhooks):
    text, file, unsend = (each for request in webhooks for each in json.loads(request.body)["events"])
    for value, schema in [
        (text, "MessageEvent"),
        (text["source"], "GroupSource"),
        (text["message"], "TextMessageContent"),
        (file["message"], "FileMessageContent"),
        (unsend, "UnsendEvent"),
    ]:
        validate(value, schema, "webhook.yml")


async def test_sdk_reads_a_quote_an_edit_and_an_album(driver, webhooks):
    webhooks.clear()
    first, reply = await driver.say_quoting("why?", "lunch at 12")
    await driver.edit_said(reply, "why not?")
    await driver.post(*(album := driver.album(b"a", b"b")))
    parse = WebhookParser(SECRET).parse
    events = (e for r in webhooks for e in parse(r.body.decode(), r.headers["x-line-signature"]))
    _, quoting, edit, *pictures = events
    assert quoting.message.quoted_message_id == first.id
    assert (type(edit).__name__, edit.message.id, edit.message.text) == (
        "MessageEditedEvent",
        reply.id,
        "why not?",
    )
    assert [(each.message.image_set.index, each.message.image_set.total) for each in pictures] == [
        (1, 2),
        (2, 2),
    ]
    validate(album[0]["message"], "ImageMessageContent", "webhook.yml")
