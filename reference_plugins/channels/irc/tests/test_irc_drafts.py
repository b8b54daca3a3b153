"""Multiline messages, redaction and what else neither real server does, on a fake one."""

import anyio
import pytest
from fake_ircd import ROOM, open_fake

from channel_router_irc._multiline import CUT_MARK, MAX_CHARACTERS
from channel_sdk import TemporaryError
from channel_sdk.testing import ChannelConformance, eventually

pytestmark = pytest.mark.anyio


class Suite(ChannelConformance):
    plugin = "irc"
    open_driver = staticmethod(open_fake)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def bench():
    async with Suite().running() as bench:
        yield bench


async def test_the_kits_check_of_deletes():
    await Suite().test_delete_is_reported()


async def test_an_aborted_login_is_tried_again_without_waiting_for_a_time_out():
    async with open_fake() as fake:
        fake.offered += " sasl"
        with pytest.raises(TemporaryError, match="906"), anyio.fail_after(5):
            async with Suite().create(fake.settings | {"password": "correct-horse"}).started():
                pass


async def test_an_empty_line_is_ignored_without_a_warning(bench, caplog):
    bench.driver.write("")
    assert [await bench.hear()] == bench.emitted
    assert not caplog.messages


async def test_a_withdrawn_feature_has_its_default_again(bench):
    bench.driver.write(":irc.test 005 Clawia CASEMAPPING=ascii :supported")
    bench.driver.post("#A[", "before")
    bench.driver.write(":irc.test 005 Clawia -CASEMAPPING -UNKNOWN :supported")
    bench.driver.post("#A[", "after")
    assert [(await bench.arrival(word)).chat_id for word in ("before", "after")] == ["#a[", "#a{"]


async def test_multiline_batch_is_one_message_with_the_tags_of_its_opening(bench):
    earlier = bench.driver.post(ROOM, "it broke", "jun")
    lines = ["Clawia: why?", "", "\x02Traceback\x02 (most ", ["recent)"]]
    id = bench.driver.paste("#ops", lines, f";+reply={earlier}", between=[":jun!u@host PRIVMSG #ops :hm"])
    message = await bench.arrival("why?")
    assert [each.content for each in bench.emitted[1:]] == ["hm", "Clawia: why?\n\nTraceback (most recent)"]
    assert (message.id, message.chat_id, message.sender_id) == (id, ROOM, "account:mara")
    assert (message.mention_text, message.batch_id) == ("Clawia:", None)
    assert (await bench.quote_of(message)).content == "it broke"
    assert (await bench.fetch(message, id)).content == message.content


async def test_multiline_history_and_notices_are_not_talk(bench):
    bench.driver.write(f":irc.test BATCH +old chathistory {ROOM}")
    bench.driver.paste(ROOM, ["Clawia: long", "ago"], ";batch=old")
    bench.driver.write(":irc.test BATCH -old")
    bench.driver.paste(ROOM, ["Clawia: a", "notice"], command="NOTICE")
    assert [await bench.hear()] == bench.emitted


async def test_endless_batch_is_cut_and_says_so(bench):
    bench.driver.paste(ROOM, ["x" * 400] * 200 + ["end"])
    content = (await bench.arrival("xxx")).content
    assert content.endswith("x" + CUT_MARK)
    assert MAX_CHARACTERS - 401 < len(content.removesuffix(CUT_MARK)) <= MAX_CHARACTERS


@pytest.mark.parametrize(
    ("said_to", "redacted_in", "by", "chat_id"),
    [
        ("#ops", "#OPS", "op", ROOM),
        ("@#ops", "#ops", "op", "@#Ops"),
        ("Clawia", "Clawia", "mara", "account:mara"),
    ],
)
async def test_redacted_line_is_forgotten_and_cannot_be_quoted(bench, said_to, redacted_in, by, chat_id):
    id = bench.driver.post(said_to, "my password")
    message = await bench.arrival("my password")
    assert await bench.fetch(message, id)
    bench.driver.redact(redacted_in, id, by)
    await bench.hear()
    assert bench.host.forgotten_messages == [(chat_id, id)]
    assert await bench.fetch(message, id) is None


async def test_redaction_reaches_no_other_chat(bench):
    message = await bench.hear("dm")
    bench.driver.redact("Clawia", message.id, "jun")
    bench.driver.redact(ROOM, message.id, "jun")
    bench.driver.write(":jun!u@host REDACT Clawia", ":irc.test REDACT")
    await bench.hear()
    assert bench.host.forgotten_messages == [("account:jun", message.id), (ROOM, message.id)]
    assert await bench.fetch(message, message.id)


async def test_redaction_waits_for_its_message_to_be_stored(bench):
    stored = anyio.Event()
    bench.store = stored.wait
    message = await bench.hear("group")
    bench.driver.redact(ROOM, message.id)
    await bench.reply(message, "a round trip, by which the redaction has been read")
    assert not bench.host.forgotten_messages
    stored.set()
    await eventually(lambda: bench.host.forgotten_messages, "the redaction")
