"""Broken mail is skipped, or can be routed, downloaded from and answered. Whole mail loses no word."""

import email
import itertools
import re
from datetime import UTC, datetime

from email_driver import JUN, write_mail
from email_server import NAME
from fuzz_rig import Judge, as_bytes, fuzz, soup
from hypothesis import note
from hypothesis import strategies as st

from channel_router_email._channel import EmailChannel
from channel_router_email._config import Config
from channel_router_email._mail import Fetched, Route, compose
from channel_router_email._originals import Originals
from channel_router_email._parts import read_file
from channel_router_email._screening import Skipped
from channel_sdk import Secret
from channel_sdk.testing import FakeHost

NOW = datetime(2026, 5, 4, tzinfo=UTC)
CONFIG = Config("bot@example.test", "imap.invalid", "smtp.invalid", NAME, Secret("password"))
TEXT = "Is the disk full?\n\nOn 4 May 2026, Ada <ada@example.org> wrote:\n> It is.\n-- \nMara\n"
HTML = "<p>Is the <b>disk</b> full?<br></p><blockquote><pre>It is.\n</pre></blockquote><style>p {}</style>"
TOKENS = (
    *("\r\n", "\r\n ", "\r\n\r\n", ":", ";", ",", '"', "(", ")", "<", ">", "@", "\\", "=", "*", "--part"),
    *("=?utf-8?q?=0D=0ABcc:_x?=", "=?utf-7?q?+2AA-?=", "=?x?b?", "?=", "; charset=utf-7", "+2AA-"),
    *("; filename*0*=utf-8''%ff", "<![", "<!--", "&#xd800;", "\r\nContent-Type: message/rfc822\r\n"),
    *("\r\nContent-Type: multipart/mixed\r\n", "\r\nContent-Transfer-Encoding: base64\r\n"),
)
SPLICES = st.tuples(
    st.sampled_from(range(251)),  # the line
    st.integers(0, 80),  # the column, or else the line's end
    st.sampled_from([0, 0, 1, 5, 80]),  # bytes to remove
    soup(*TOKENS, max_size=4).map(as_bytes) | st.binary(max_size=4),
)
# Each `#` becomes a word that the mail has only once.
OWN = (
    *("#", "# in May 2026 is what we had agreed on", "#\n> #", "> #\n#", ">>> #", "# of 2026:\n> #"),
    *("--- # ---\nItem: #\nCount: #", "From: #\nDate: #", "On 3 May 2026 # wrote:\n#", "# mara@example.org"),
)
OTHERS = (
    *("On 3 May 2026 # wrote:\n> #", "On 3 May 2026, # <ada@example.org> wrote:\n> #"),
    *("On 3 May 2026, # <ada@example.org> wrote:\n#", "From: # <ada@example.org>\nSent: #\n\n#"),
    *("Begin forwarded message:\n\n#", "#\nSent from my iPhone"),
)
HISTORIES = (
    *("", "On 4 May 2026, <{}> wrote:\n> It is.", "> On 4 May 2026, <{}> wrote:\n>\n> It is."),
    *("From: <{}>\nSent: Monday\n\nIt is.", "On 4 May 2026, <{}> wrote:\n\nIt is."),
)


def samples():
    def mail(text=TEXT, subtype="plain", **headers):
        written = write_mail("", Message_ID="<2@example.org>", Subject="Disk ü", **headers)
        written.set_content(text, subtype, cte="8bit")
        return written

    files = mail()
    files.add_attachment(b"%PDF", "application", "pdf", filename="Größe.pdf")
    (earlier := mail()).add_attachment(b"PNG", "image", "png", filename="disk.png")
    earlier.set_boundary("inner")
    files.add_attachment(earlier, filename="earlier.eml")
    files.set_boundary("part")
    reply = {"References": "<0@example.org> <1@example.org>"}
    return [bytes(each) for each in (mail(), mail(**reply), mail(HTML, "html", **reply), files)]


def spliced(data, splices):
    lines = data.split(b"\r\n")
    for number, column, removed, added in splices:
        line = lines[number % len(lines)]
        lines[number % len(lines)] = line[:column] + added + line[column + removed :]
    return b"\r\n".join(lines)


def test_broken_mail_is_skipped_or_whole(portal):
    channel, mails = EmailChannel(CONFIG, FakeHost()), samples()

    @fuzz(st.sampled_from(range(len(mails))), st.lists(SPLICES, min_size=1, max_size=3), share=2)
    def search(choice, splices):
        note(data := spliced(mails[choice], splices))
        try:
            message = channel._read(Fetched(1, 2, NOW, data))
        except Skipped:
            return
        judge.expect_valid(message)
        assert message.sender_id.endswith("@example.org")  # the one domain that passed DMARC
        for file in (*message.attachments, *(message.quoted.attachments if message.quoted else ())):
            assert len(read_file(data, file.ref["index"], file.ref.get("inner"))) == file.size
        route = Route(**message.metadata["route"])
        answer = email.message_from_bytes(bytes(compose(CONFIG.address, route, "Yes.", "key", NOW)))
        assert (answer.get_all("To"), answer["Cc"], answer["Bcc"]) == ([route.to], None, None)
        assert answer.get_payload().strip() == "Yes."

    with Judge(portal) as judge:
        search()
    assert judge.judged


def test_no_word_is_lost(portal):
    channel = EmailChannel(CONFIG, host := FakeHost())
    originals = Originals(channel._account, host)
    parent = write_mail("It is.", From=JUN, Cc="mara@example.org", Message_ID="<jun@x>")
    portal.call(originals.note_received, Fetched(1, 1, NOW, bytes(parent)))
    portal.call(host.storage.set, "sent:<bot@x>", "mara@example.org")
    originals.note_answer("mara@example.org", "<bot@x>", "It is.")

    @fuzz(
        st.lists(st.sampled_from(OWN), max_size=3),
        st.lists(st.sampled_from(OWN + OTHERS), max_size=3),
        st.sampled_from(HISTORIES),
        st.sampled_from([(None, JUN), ("<jun@x>", JUN), ("<bot@x>", CONFIG.address)]),
        st.sampled_from(["Disk", "RV: Disk", "FW: Disk"]),
        st.sampled_from(["\n", "\n\n"]),
        share=2,
    )
    def search(own, mixed, history, answered, subject, gap):
        numbers, (parent_id, author) = itertools.count(), answered
        text = gap.join([*own, *mixed]) + "\n\n" + history.format(author)
        note(text := re.sub("#", lambda _: f"word{next(numbers)}x", text))
        mail = write_mail(text, Subject=subject, In_Reply_To=parent_id)
        message = channel._read(Fetched(1, 2, NOW, bytes(mail)))
        quote = portal.call(originals.best_quote, message)
        words = re.findall(r"word\d+x", text)
        assert [
            word for word in words if word not in message.content + (quote.content if quote else "")
        ] == []
        if subject == "Disk" and set(mixed) <= set(OWN) and (history or not parent_id):
            assert [word for word in words if word not in message.content] == []

    search()
