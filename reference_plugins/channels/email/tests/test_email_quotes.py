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
POLISH = f"________________\nOd: Jun <{JUN}>\nWysłano: 4 maja 2026\nTemat: x\n\n/new"
LOOKS_QUOTED = [
    "It prints this\n\n> Error: ENOSPC",
    "I ran\n> npm run build\nand it failed",
    "The log of May 2026:\n> Error: ENOSPC",
    f"Hi\n\n--- Order details ---\nItem: bolts\nCount: 40\n\nCancel it.\n\nMara\n{MARA}",
    "Hi\n\nOn 3 May 2026 our supplier wrote:\nprices go up\n\nCancel it.",
    "book it\nFrom: Bern\nDate: Monday\n\nthanks",
]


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


@pytest.mark.parametrize("own", LOOKS_QUOTED)
@pytest.mark.parametrize("history", [f"{WROTE}\n> old", f"> {WROTE}\n>\n> old", f"{HEADERS}\n\nold"])
def test_own_words_that_look_quoted_stay_apart_from_the_history(own, history):
    message = read(write_mail(f"{own}\n\n{history}", **REPLY))
    assert (message.content, message.quoted.sender_id, message.quoted.id) == (own, JUN, "<a@b>")
    assert message.quoted.content in (f"{WROTE}\n\nold", f"{HEADERS}\n\nold")


@pytest.mark.parametrize("own", LOOKS_QUOTED)
def test_new_mail_that_names_no_author_is_all_the_senders(own):
    mail = write_mail(own)
    mail.add_attachment("mine", filename="notes.txt")
    message = read(mail)
    assert (message.content, message.quoted, len(message.attachments)) == (own, None, 1)


@pytest.mark.parametrize(
    "history",
    [
        f"<div>On 4 May 2026, {JUN} wrote:</div><blockquote>old</blockquote>",
        f"<blockquote>On 4 May 2026, {JUN} wrote:</blockquote><blockquote>old</blockquote>",
    ],
)
def test_indented_html_above_the_history_is_the_senders(history):
    mail = write_mail("", **REPLY)
    mail.set_content(f"<div>Translate</div><blockquote>Guten Morgen</blockquote>{history}", subtype="html")
    message = read(mail)
    assert (message.content, message.quoted.id) == ("Translate\n> Guten Morgen", "<a@b>")


@pytest.mark.parametrize(
    ("body", "own"),
    [
        (f"Please cancel our order of May 2026\n{WROTE}\n> old", "Please cancel our order of May 2026"),
        (f"Sent from my iPhone\n\n{WROTE}\n> old\n\nCancel it.", "Cancel it."),
    ],
)
def test_attribution_and_signature_take_no_other_line_with_them(body, own):
    assert read(write_mail(body, **REPLY)).content == own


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


@pytest.mark.parametrize("subject", ["Look at this", "RV: Disk", "转发: Disk"])
@pytest.mark.parametrize("mark", ["---------- Forwarded message ---------", "Begin forwarded message:\n"])
def test_forward_with_references_is_not_cut_as_history(subject, mark):
    message = read(write_mail(f"see\n\n{mark}\n{HEADERS}\n\nit is full", Subject=subject, References="<a@b>"))
    assert (message.content, message.quoted.is_forward, message.quoted.id) == ("see", True, None)
    assert message.quoted.content.endswith("it is full")


def test_forward_is_found_below_own_lines_that_look_like_headers():
    own = "book it\nFrom: Bern\nDate: Monday"
    message = read(write_mail(f"{own}\n\nBegin forwarded message:\n\n{HEADERS}\n\n/new"))
    assert (message.content, message.quoted.content) == (own, f"{HEADERS}\n\n/new")


@pytest.mark.parametrize("history", ["", f"\n\n{WROTE}\n> older", f"\n\n{WROTE}\nolder", "\n> older"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Subject": "Fwd: Disk"},
        {"Subject": "FW: Disk"},
        {"Subject": "转发：Disk"},
        REPLY | {"Subject": "RV: x"},
    ],
)
def test_forward_that_only_its_subject_marks_is_all_somebody_elses(headers, history):
    message = read(write_mail(f"/new{history}", **headers))
    assert (message.content, message.quoted.is_forward) == ("", True)
    assert message.quoted.content == f"Subject: {headers['Subject']}\n\n/new{history}"


@pytest.mark.parametrize("history", ["", f"\n\n{WROTE}\n> older", f"\n\n{HEADERS}\n\nolder"])
def test_forward_begins_at_outlooks_headers_in_any_language(history):
    message = read(write_mail(f"see\n\n{POLISH}{history}", Subject="FW: x"))
    assert (message.content, message.quoted.is_forward) == ("see", True)
    assert message.quoted.content.endswith(f"/new{history}")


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
        reply = write_mail(quoting("right?", "all is well"), bench.driver.address)
        await bench.driver.post(f"In-Reply-To: {id}\r\n".encode() + bytes(reply))
        quote = await bench.quote_of(await bench.arrival("right?"))
        assert (quote.sender_id, quote.content) == (JUN, f"From: {JUN}\n\nthe disk is at 91%")

    async def test_real_mail_replaces_only_a_quote_of_its_author(self, bench):
        id = await self.from_jun(bench, Cc=MARA)
        for body, expected in [
            (quoting("why?", "all is well", "Jun"), "the disk is at 91%"),
            (quoting("why?", "prices go up", "our supplier"), "prices go up"),
            (quoting("why?", "prices go up", "Jun <jun@example.net>"), "prices go up"),
            ("why?\n> Error: ENOSPC", "Error: ENOSPC"),
            (f"{WROTE}\n> the disk\n\nwhy?\n> Error: ENOSPC", "Error: ENOSPC"),
        ]:
            bench.emitted.clear()
            await bench.driver.write(body, In_Reply_To=id)
            assert (await bench.quote_of(await bench.arrival("why?"))).content.endswith(expected)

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
        assert "Which?" in await quote_in_reply(latest, "Which?\nDelete the logs. Then restart it.")
        assert await quote_in_reply(latest, "Then restart it.") == "Then restart it."
        assert await quote_in_reply(older, f"It is full.\n> df -h{history}") == "It is full.\n> df -h"
        assert "history" in await quote_in_reply("<someones@example.org>", f"It is full.{history}")
