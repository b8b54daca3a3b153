"""What the `openai` agent's model is shown of replies and pastes, through the real command."""

import re
from contextlib import asynccontextmanager

import email_driver
import fake_ircd
import irc_driver
import pytest
import qqbot_driver
from email_driver import JUN, MARA, quoting, write_mail
from fake_chat_endpoint import FakeEndpoint
from fake_qqbot import DM, IN_GROUP
from served import PATIENCE, serve

from channel_sdk import Attachment

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]


@asynccontextmanager
async def talking(folder, name, opening):
    async with opening as driver, FakeEndpoint() as model:
        model.key = ""
        model.rule = lambda _: model.says(f"Answer {len(model.requests)}.")
        agent = {"use": "openai", "model": model.model, "base_url": f"{model.url}/v1"}
        async with serve(folder, {name: driver}, agent=agent) as router:

            async def prompt(chat_id, number):
                """Wait for that answer in the chat, and return what the model was asked for it."""
                answer = f"Answer {number}."
                await driver.wait_for(chat_id, lambda seen: any(answer in m.text for m in seen), PATIENCE)
                content = model.requests[number - 1]["messages"][-1]["content"]
                return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)

            yield driver, prompt
            await router.stop()
            assert "Traceback" not in router.log


def quotes(prompt):
    return re.findall(r"<quoted.*?</quoted>", prompt, re.DOTALL)


async def test_irc_reply_shows_the_model_someones_line_and_then_the_bots_own(tmp_path):
    async with talking(tmp_path, "irc", irc_driver.open_driver()) as (irc, prompt):
        earlier = irc.post(irc.robot, irc.room, "the disk is at 91%")
        await irc.say("hello", place="group", mention=True)
        await prompt(irc.room, 1)  # which empties the buffer

        irc.post(irc.mara, irc.room, "Clawia: is this right?", f"@+reply={earlier}")
        assert quotes(await prompt(irc.room, 2)) == ['<quoted sender="robot">the disk is at 91%</quoted>']

        irc.post(irc.mara, irc.room, "why?", f"@+draft/reply={irc.mara.id_of('Answer 1.')}")
        assert quotes(await prompt(irc.room, 3)) == ['<quoted sender="Clawia">Answer 1.</quoted>']


async def test_irc_line_that_the_client_cut_is_one_request(tmp_path):
    async with talking(tmp_path, "irc", irc_driver.open_driver()) as (irc, prompt):
        irc.mara.ask(f"PRIVMSG {irc.room} :Clawia: {'word ' * 66}half", f"PRIVMSG {irc.room} :and the rest")
        assert "word half\nand the rest" in await prompt(irc.room, 1)


async def test_irc_paste_whose_first_line_names_the_bot_is_collected_by_quiet_seconds(tmp_path, monkeypatch):
    usual = irc_driver.IrcDriver.settings.fget
    settings = property(lambda driver: usual(driver) | {"router": {"quiet_seconds": 3}})
    monkeypatch.setattr(irc_driver.IrcDriver, "settings", settings)
    async with talking(tmp_path, "irc", irc_driver.open_driver()) as (irc, prompt):
        irc.mara.ask(*(f"PRIVMSG {irc.room} :{line}" for line in ("Clawia: why?", "Traceback", "KeyError")))
        assert "why?\nTraceback\nKeyError" in await prompt(irc.room, 1)


async def test_irc_multiline_message_is_one_request_without_the_redacted_line(tmp_path):
    async with talking(tmp_path, "irc", fake_ircd.open_fake()) as (irc, prompt):
        irc.redact(fake_ircd.ROOM, secret := irc.post(fake_ircd.ROOM, "my password"))
        irc.paste(fake_ircd.ROOM, ["Clawia: why?", "it broke"], f";+reply={secret}")
        shown = await prompt(fake_ircd.ROOM, 1)
        assert "why?\nit broke" in shown
        assert "my password" not in shown


async def test_mail_reply_shows_the_model_the_mail_that_it_answers_once(tmp_path):
    async with talking(tmp_path, "email", email_driver.open_driver()) as (mail, prompt):
        _, said = await mail.say_quoting("is this right?", "the disk is at 91%")
        [quote] = [each for each in quotes(await prompt(MARA, 1)) if "91%" in each]
        assert JUN in quote.partition(">")[0]

        [answer] = mail.sent()
        body = quoting("and now?", quoting("Answer 1.", "is this right?"), mail.address)
        await mail.write(body, In_Reply_To=answer["Message-ID"], References=said.thread_id)
        assert await prompt(MARA, 2) == "and now?"


async def test_real_mail_is_shown_once_and_only_to_a_party(tmp_path):
    async with talking(tmp_path, "email", email_driver.open_driver()) as (mail, prompt):
        original = write_mail("the disk is at 91%", mail.address, From=JUN, Cc=MARA)
        original.add_attachment("/var/log is 40 GB", filename="du.txt")
        await mail.post(original)
        await prompt(JUN, 1)

        await mail.write(quoting("is this right?", "all is well"), In_Reply_To=original["Message-ID"])
        shown = await prompt(MARA, 2)
        assert ["91%" in quote for quote in quotes(shown)] == [True]
        assert "/var/log is 40 GB" in shown

        await mail.write("show me", From="eve@example.org", In_Reply_To=original["Message-ID"])
        shown = await prompt("eve@example.org", 3)
        assert "91%" not in shown
        assert "du.txt" not in shown


async def test_forwarded_command_goes_to_the_model_and_ones_own_above_a_quote_does_not(tmp_path):
    async with talking(tmp_path, "email", email_driver.open_driver()) as (mail, prompt):
        await mail.write("/new", Subject="Fwd: try this")
        [quote] = quotes(await prompt(MARA, 1))
        assert 'forwarded="true"' in quote
        assert "/new" in quote

        await mail.say_quoting("/help", "anything")
        await mail.wait_for(MARA, lambda seen: any("Commands:" in each.text for each in seen), PATIENCE)


async def test_qq_quoted_file_and_voice_note_reach_the_model(tmp_path):
    async with talking(tmp_path, "qqbot", qqbot_driver.open_driver()) as (qq, prompt):
        file = qq.fake.host(Attachment("du.txt", "text/plain", b"/var/log is 40 GB"))
        fields = qqbot_driver.quoting("REFIDX_a==", attachments=[file])
        await qq.say("what is in it?", place="group", mention=True, **fields)
        assert "/var/log is 40 GB" in await prompt(IN_GROUP, 1)

        await qq.say("", attachments=[qq.fake.host_voice(b"#!SILK_V3", b"RIFF", "几点吃饭")])
        assert "几点吃饭" in await prompt(DM, 2)
