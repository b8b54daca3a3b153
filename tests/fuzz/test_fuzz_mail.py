"""Mail with something spliced in is skipped, or can be routed, downloaded from and answered."""

import email
from datetime import UTC, datetime

from email_driver import write_mail
from email_server import NAME
from fuzz_rig import Judge, as_bytes, fuzz, soup
from hypothesis import note
from hypothesis import strategies as st

from channel_router_email._channel import EmailChannel
from channel_router_email._config import Config
from channel_router_email._mail import Fetched, Route, compose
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
