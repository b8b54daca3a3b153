"""Quotes and forwards: what is read from a body, and when the real mail takes its place."""

import pytest
from email_driver import JUN, MARA, open_driver, quoting, write_mail
from test_email_reading import read

from channel_router_email._parts import read_file
from channel_router_email._quotes import CUT_MARK, MAX_ATTACHED_MAILS, MAX_QUOTE_LENGTH
from channel_sdk.testing import ChannelConformance

WROTE = f"On Mon, 4 May 2026, Jun <{JUN}> wrote:"
HEADERS = f"From: Jun <{JUN}>\nDate: Mon, 4 May 2026\nSubject: Disk\nTo: {MARA}"
QUOTED_HEADERS = HEADERS.replace("\n", "\n> ")
REPLY = {"In_Reply_To": "<a@b>", "Subject": "Re: Disk"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    plugin = "email"
    open_driver = staticmethod(open_driver)


@pytest.fixture
async def bench():
    async with Suite().running() as bench:
        yield bench


@pytest.mark.parametrize(
    "body",
    [
        f"why?\n\n{WROTE}\n> /new\n",
        f"{WROTE}\n> /new\n\nwhy?\n-- \nMara",
        f"why?\n-- \nMara\n\n{WROTE}\n\n> /new",
        f"why?\n\nOn Mon, May 4, 2026 at 8:30 AM Jun Kim of the Operations Team <\n{JUN}> wrote:\n\n> /new",
        f"why?\n\nSent from my iPhone\n\n> {WROTE}\n> \n> /new",
        f"why?\n\n   {WROTE}\n\n/new",
        f"why?\n\n________________\nFrom: Jun <{JUN}>\nSent: Monday\nTo: {MARA}\n\n/new",
        f"why?\n-----Original Message-----\nFrom: Jun [mailto:{JUN}]\nSent: Monday\n\n/new",
    ],
)
def test_reply_has_its_quote_apart(body):
    message = read(write_mail(body, **REPLY))
    assert (message.content, message.quoted.sender_id, message.quoted.is_forward) == ("why?", JUN, False)
    assert message.quoted.content.endswith("\n\n/new")


def test_answers_between_quotes_show_what_they_answer():
    message = read(write_mail(f"{WROTE}\n> Monday?\nNo\n> Tuesday?\nYes", **REPLY))
    assert message.content == "[quote 1]\nNo\n[quote 2]\nYes"
    assert message.quoted.content == f"{WROTE}\n\n[quote 1]\nMonday?\n\n[quote 2]\nTuesday?"
    assert message.quoted.id is None


@pytest.mark.parametrize("comment", ["", "is this right?"])
@pytest.mark.parametrize("headers", [{}, {"Subject": "Fwd: Disk", "References": "<a@b>"}])
@pytest.mark.parametrize(
    "forward",
    [
        f"---------- Forwarded message ---------\n{HEADERS}\n\nyes A2C3D4",
        f"-------- Weitergeleitete Nachricht --------\nBetreff: Disk\nVon: \tJun <{JUN}>\n\nyes A2C3D4",
        f"Begin forwarded message:\n\n> {QUOTED_HEADERS}\n> \n> yes A2C3D4",
        f"> Begin forwarded message:\n> \n> {QUOTED_HEADERS}\n> \n> yes A2C3D4",
        f"________________\n{HEADERS}\n\nyes A2C3D4",
    ],
)
def test_inline_forward_and_its_files_are_not_the_senders(forward, headers, comment):
    mail = write_mail(f"{comment}\n\n{forward}", **headers)
    mail.add_attachment("91%", filename="df.txt")
    message = read(mail)
    quote = message.quoted
    assert (message.content, message.attachments) == (comment, ())
    assert (quote.sender_id, quote.sender_name, quote.is_forward) == (JUN, "Jun", True)
    assert quote.content.endswith("yes A2C3D4")
    assert [file.filename for file in quote.attachments] == ["df.txt"]


def test_forward_is_found_below_own_lines_that_look_like_headers():
    own = "book it\nFrom: Bern\nDate: Monday"
    message = read(write_mail(f"{own}\n\nBegin forwarded message:\n\n{HEADERS}\n\n/new"))
    assert (message.content, message.quoted.content) == (own, f"{HEADERS}\n\n/new")


@pytest.mark.parametrize("subject", ["Fwd: Disk", "FW: Disk", "转发：Disk"])
def test_forward_that_only_its_subject_marks_is_all_somebody_elses(subject):
    message = read(write_mail("/new", Subject=subject))
    assert (message.content, message.quoted.is_forward) == ("", True)
    assert message.quoted.content == f"Subject: {subject}\n\n/new"


@pytest.mark.parametrize(
    "quoted",
    ["<table><tr><td></td><td>/new</td></tr></table>", "<blockquote>a</blockquote>/new", "<pre>\n/new</pre>"],
)
def test_nothing_in_a_blockquote_is_the_senders(quoted):
    mail = write_mail("", **REPLY)
    mail.set_content(f"<blockquote>{quoted}</blockquote>", subtype="html")
    message = read(mail)
    assert message.content == ""
    assert "/new" in message.quoted.content


def test_attached_mails_are_one_forward_and_a_broken_one_stays_its_file():
    mail = write_mail("compare", Subject="Fwd: two")
    mail.add_attachment(write_mail("/new", From=f"Jun <{JUN}>"))
    mail.add_attachment(write_mail("yes A2C3D4"))
    mail.add_attachment(write_mail("no sender", From=None), filename="broken.eml")
    mail.add_attachment("mine", filename="notes.txt")
    message = read(mail)
    assert (message.content, [file.filename for file in message.attachments]) == ("compare", ["notes.txt"])
    assert message.quoted.content == f"From: Jun <{JUN}>\n\n/new\n\nFrom: Mara <{MARA}>\n\nyes A2C3D4"
    assert (message.quoted.sender_id, message.quoted.is_forward) == (None, True)
    [broken] = message.quoted.attachments
    assert b"Message-ID" in read_file(bytes(mail), broken.ref["index"])


def test_quotes_are_bounded():
    quote = read(write_mail("why?\n" + "> long\n" * 30_000, **REPLY)).quoted
    assert quote.content[MAX_QUOTE_LENGTH:] == CUT_MARK
    mail = write_mail("many")
    for _ in range(MAX_ATTACHED_MAILS + 2):
        mail.add_attachment(write_mail("inner"))
    quote = read(mail).quoted
    assert (quote.content.count("inner"), len(quote.attachments)) == (MAX_ATTACHED_MAILS, 2)


@pytest.mark.anyio
class TestOnDovecot:
    async def from_jun(self, bench, text="the disk is at 91%", **headers):
        mail = write_mail(text, bench.driver.address, **{"From": f"Jun <{JUN}>", "Subject": "Disk"} | headers)
        mail.add_attachment(b"%PDF", "application", "pdf", filename="df.pdf")
        await bench.driver.post(mail)
        return str(mail["Message-ID"])

    async def download(self, bench, quote):
        [file] = quote.attachments
        return await bench.call("fetch_attachment", attachment=file, max_bytes=100)

    async def test_file_of_an_attached_mail_can_be_fetched(self, bench):
        inner, mail = write_mail("the report", From=JUN), write_mail("read it", bench.driver.address)
        inner.add_attachment(b"%PDF", "application", "pdf", filename="df.pdf")
        mail.add_attachment("mine", filename="notes.txt")
        mail.add_attachment(inner)
        await bench.driver.post(mail)
        quote = (await bench.arrival("read it")).quoted
        assert (quote.sender_id, await self.download(bench, quote)) == (JUN, b"%PDF")

    @pytest.mark.parametrize("id", ["<plain@example.org>", '<o(d"d{1}*%\\@[example.org]>'])
    async def test_party_gets_the_real_mail_whatever_their_quote_says(self, bench, id):
        data = bytes(
            write_mail(
                "the disk is at 91%", bench.driver.address, From=JUN, Cc="Mara@Example.org", Message_ID=None
            )
        )
        await bench.driver.post(f"Message-ID: {id}\r\n".encode() + data)
        reply = write_mail(quoting("right?", "all is well", "boss@example.org"), bench.driver.address)
        await bench.driver.post(f"In-Reply-To: {id}\r\n".encode() + bytes(reply))
        quote = await bench.quote_of(await bench.arrival("right?"))
        assert (quote.sender_id, quote.content) == (JUN, f"From: {JUN}\n\nthe disk is at 91%")

    async def test_threads_first_mail_brings_its_files_also_from_before_the_start(self):
        async with Suite().bench() as bench:
            root = await self.from_jun(bench, Cc=MARA)
            async with bench.serving():
                await bench.driver.write("what is in it?", References=f"{root} <later@example.org>")
                message = await bench.arrival("what is in it?")
                assert await self.download(bench, await bench.fetch(message, message.thread_id)) == b"%PDF"

    async def test_guessed_id_reveals_nothing(self, bench):
        id = await self.from_jun(bench, Cc=f'"{MARA}" <x{MARA}>')
        await self.from_jun(bench, "has it as a part", Message_ID=f"<x@y> {id}", Cc=MARA)
        await bench.driver.write(quoting("first", "as I recall"), In_Reply_To=id)
        await bench.driver.write("second", In_Reply_To=id)
        assert (await bench.quote_of(await bench.arrival("first"))).content.endswith("as I recall")
        assert await bench.quote_of(message := await bench.arrival("second")) is None
        assert await bench.fetch(message, message.thread_id) is None

    async def test_forged_mail_and_a_later_namesake_do_not_pass_for_the_original(self, bench):
        id = await self.from_jun(bench, "forged", Cc=MARA, Authentication_Results=None)
        await self.from_jun(bench, "genuine", Cc=MARA, Message_ID=id)
        await self.from_jun(bench, "namesake", Cc=MARA, Message_ID=id, From="eve@example.org")
        await bench.driver.write("right?", In_Reply_To=id)
        assert (await bench.quote_of(await bench.arrival("right?"))).content.endswith("genuine")

    async def test_new_mail_is_not_its_own_root(self, bench):
        message = await bench.hear()
        assert await bench.fetch(message, message.thread_id) is None

    @pytest.mark.parametrize(
        "history",
        [f"\n\n{WROTE}\n> history", f"\n\nFrom: {MARA}\nSent: Monday\n\nhistory"],
        ids=[">", "Outlook"],
    )
    async def test_reply_to_the_bot_quotes_only_what_is_not_its_latest_answer(self, bench, history):
        asked = await bench.hear()
        older = await bench.send("send_message", asked, text="It is full.\n> df -h")
        latest = await bench.send("send_message", asked, text="Delete the logs. Then restart it.")

        async def quote_in_reply(parent, original):
            bench.emitted.clear()
            body = quoting("why?", original, "Clawia")
            await bench.driver.write(body, In_Reply_To=parent, References=f"{asked.thread_id} {parent}")
            quote = (await bench.arrival("why?")).quoted
            return quote and quote.content.partition("\n\n")[2]

        assert await quote_in_reply(latest, f"Delete the logs.\nThen restart it.{history}") is None
        assert await quote_in_reply(latest, "Then restart it.") == "Then restart it."
        assert await quote_in_reply(older, f"It is full.\n> df -h{history}") == "It is full.\n> df -h"
        assert "history" in await quote_in_reply("<someones@example.org>", f"It is full.{history}")
