"""Which mail is heard, and what is read from it."""

import base64
import email.policy
from datetime import UTC, datetime

import pytest
from email_driver import MARA, write_mail
from email_server import NAME

from channel_router_email._config import Config
from channel_router_email._mail import Fetched, Route, compose, read_message
from channel_router_email._parts import read_file
from channel_router_email._screening import Skipped
from channel_sdk import Attachment, Secret

NOW = datetime(2026, 5, 4, tzinfo=UTC)
PASS = "dmarc=pass header.from=example.org"


def read(mail, first_lines="", authserv_id=NAME):
    config = Config("bot@example.test", "imap", "smtp", authserv_id, Secret("password"))
    return read_message(Fetched(1, 2, NOW, first_lines.encode() + bytes(mail)), config)


@pytest.mark.parametrize(
    "results",
    [
        f"{NAME}; dmarc=fail header.from=example.org",
        f"{NAME}; dmarc=none header.from=example.org; spf=pass; dkim=pass header.d=example.net",
        f"{NAME}; dmarc=pass header.from=example.net",
        f"{NAME}; dmarc=pass header.from=example.org.example.net",
        f"{NAME}; dmarc=pass",
        f"{NAME}.example.net; {PASS}",
        PASS,
        f"{NAME}; spf=pass (nested (comment); {PASS} ) smtp.mailfrom=example.net",
        f'{NAME}; spf=pass smtp.mailfrom="a\\"; {PASS} "@example.net',
        f"{NAME}; spf=pass smtp.helo= =?utf-8?q?=3B_dmarc=3Dpass_header.from=3Dexample.org?=",
        f"{NAME}; {PASS}; dmarc=fail header.from=example.org",
        "",
    ],
)
def test_only_the_receiving_servers_own_verdict_counts(results):
    """Below each of these stands a passing header, which the sender wrote."""
    with pytest.raises(Skipped, match="nothing proves"):
        read(write_mail("hi"), f"Authentication-Results: {results}\r\n")


@pytest.mark.parametrize(
    ("authserv_id", "results"),
    [
        (
            NAME,
            f"{NAME} 1;\r\n dkim=pass header.i=@example.org;\r\n DMARC=pass (p=NONE) header.from=Example.org",
        ),
        (
            "unnamed",
            "spf=pass (sender IP is 192.0.2.1) smtp.mailfrom=example.org;"
            "dmarc=pass action=none\r\n header.from=example.org;compauth=pass",
        ),
    ],
)
def test_passing_verdict_is_understood(authserv_id, results):
    mail = write_mail("hi", Authentication_Results=None)
    assert read(mail, f"Authentication-Results: {results}\r\n", authserv_id).sender_id == MARA


@pytest.mark.parametrize(
    "sender",
    [
        f"{MARA}\r\nFrom: jun@example.org",
        f"{MARA}, jun@example.org",
        f"{MARA} <jun@example.org>",
        "\u212aim@example.org",
        "=?utf-8?q?mara?=@example.org",
        '"=?utf-8?q?mara?="@example.org',
        f"=?utf-8?q?<jun@example.org>?= <{MARA}>",
        f"=?utf-8?q?jun@example.org,?= <{MARA}>",
        "nobody",
    ],
)
def test_ambiguous_sender_is_refused(sender):
    with pytest.raises(Skipped, match="sender"):
        read(write_mail("hi", From=None), f"From: {sender}\r\n")


@pytest.mark.parametrize(
    "name",
    [
        *("Jun J. Kim", "Jün", '"Kim, Jun"', f'"{MARA}"', "=?utf-8?q?J=C3=BCn?=", f'"=?utf-8?q?{MARA}?="'),
        *("=?utf-8?q?J=C3=BCn_(IT)?=", "=?utf-8?q?Kim,_J=C3=BCn?=", "=?windows-874?q?Kim,_=A8?="),
        f"=?utf-8?q?(?= <{MARA}> (=?utf-8?q?))?=",
    ],
)
def test_display_name_is_not_the_sender(name):
    assert (
        read(write_mail("hi", From=None), f"From: {name} <Jun@example.org>\r\n").sender_id
        == "jun@example.org"
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"Auto_Submitted": "auto-generated"},
        {"Precedence": "Bulk"},
        {"X_Auto_Response_Suppress": "All"},
        {"List_Id": "<team.example.org>"},
        {"Return_Path": "<>"},
        {"From": "MAILER-DAEMON@example.org"},
        {"From": "no-reply@example.org"},
    ],
)
def test_automatic_mail_is_skipped(headers):
    with pytest.raises(Skipped, match="automatic"):
        read(write_mail("hi", **headers))


@pytest.mark.parametrize("value", ["None", "DR, OOF, AutoReply"])
def test_peoples_mail_may_suppress_some_answers(value):
    assert read(write_mail("hi", X_Auto_Response_Suppress=value)).content == "hi"


def test_own_mail_is_skipped():
    results = f"{NAME}; dmarc=pass header.from=example.test"
    with pytest.raises(Skipped, match="own address"):
        read(write_mail("hi", From="Bot@example.test", Authentication_Results=results))


def test_endless_headers_are_refused():
    with pytest.raises(Skipped, match="headers are longer"):
        read(write_mail("hi"), "X-Filler: text\r\n" * 7000)


def test_mail_must_name_the_bot():
    assert read(write_mail("hi", "jun@example.org", Cc="bot+x@example.test", Auto_Submitted="No (person)"))
    with pytest.raises(Skipped, match="To or Cc"):
        read(write_mail("signed for someone else", "jun@example.org"))


def test_recipients_name_neither_loses_the_mail_nor_names_the_bot():
    assert read(write_mail("hi"), "Cc: =?utf-8?q?Jun=0AKim?= <jun@example.org>\r\n").content == "hi"
    with pytest.raises(Skipped, match="To or Cc"):
        read(write_mail("hi", None), "To: =?utf-8?q?bot?=@example.test\r\n")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("yes A1\n\nOn Mon, 4 May 2026, Bot <bot@example.test> wrote:\n> yes A1 or no A1\n", "yes A1"),
        (
            "no A1\n\nOn Mon, May 4, 2026 at 8:30 AM The Helpful Assistant <bot@example.test>\nwrote:\n\n> x",
            "no A1",
        ),
        ("Am 04.05.2026 um 08:30 schrieb Bot:\n> Frage\n\nAntwort\n-- \nMara", "Antwort"),
        ("ok\n\n________________\nFrom: Bot <bot@example.test>\nSent: Monday\n\nyes A1", "ok"),
        ("ok\n-----Original Message-----\nyes A1", "ok"),
        ("ok\n\nSent from my iPhone\n\n> On 4 May 2026, Bot wrote:\n> yes A1", "ok"),
        ("in 2026\nOn 4 May 2026, Bot wrote:\n> yes A1", "in 2026"),
        ("I ran:\n>>> 1 / 0\nand it failed\n\n> older", "I ran:\n>>> 1 / 0\nand it failed"),
        ("> yes A1", ""),
    ],
)
def test_quoted_history_is_removed_from_a_reply(body, expected):
    assert read(write_mail(body, In_Reply_To="<a@b>", Subject="Re: x")).content == expected


@pytest.mark.parametrize(
    ("subject", "body", "expected"),
    [
        ("Disk?", "", "Subject: Disk?"),
        ("Quote", "> who said this\n-- \nMara", "Subject: Quote\n\n> who said this"),
        ("RV: rental in June", "Cancel it.", "Subject: RV: rental in June\n\nCancel it."),
        ("WG: x", "/new", "Subject: WG: x\n\n/new"),
        ("Fwd: x", "see\nFrom: Jun\nDate: today\n\nhi", "see"),
        ("Train", "book\nFrom: Bern\nDate: today", "Subject: Train\n\nbook\nFrom: Bern\nDate: today"),
        ("Anything", "/help", "/help"),
    ],
)
def test_new_mail_has_its_subject_and_the_senders_own_words(subject, body, expected):
    assert read(write_mail(body, Subject=subject)).content == expected


def test_html_becomes_text():
    mail = write_mail("", In_Reply_To="<a@b>")
    mail.set_content(
        "<style>p {}</style><p>a &lt;\n <b>b</b><br>c</p><pre>if x:\n  y</pre>"
        "<div>On 4 May 2026, Bot wrote:<br></div><blockquote><p>yes A1</p><br>no A1</blockquote>",
        subtype="html",
    )
    assert read(mail).content == "a < b\nc\nif x:\n  y"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ('<a href="https://a.example/?b&amp;c">the <b>plan</b></a>.', "the plan (https://a.example/?b&c)."),
        ('<a href="https://a.example/">https://a.example</a>', "https://a.example"),
        ('<a href="http://a.example">a.example</a>', "a.example"),
        (f'<a href="mailto:{MARA}">{MARA}</a>', MARA),
        ('<a href="#top">up</a> <a href="javascript:go()">go</a> <a href>on</a>', "up go on"),
        ('<a href="https://a.example/\n/new">x</a>', "x (https://a.example/%20/new)"),
        ('ok<p>Get Outlook for <a href="https://a.example">iOS</a></p>', "ok"),
    ],
)
def test_link_keeps_its_address(html, expected):
    mail = write_mail("")
    mail.set_content(html, subtype="html")
    assert read(mail).content == expected


def test_every_inline_text_is_read_and_one_of_each_alternative():
    mail = write_mail("above")
    mail.add_alternative("<p>above, again</p>", subtype="html")
    mail.add_attachment(b"PNG", "image", "png", disposition="inline")
    mail.add_attachment("between", disposition="inline")
    mail.add_attachment("a file", filename="notes.txt", disposition="inline")
    mail.add_attachment("<p>below</p>", subtype="html", disposition="inline")
    message = read(mail)
    assert message.content.split() == ["above", "between", "below"]
    assert [file.media_type for file in message.attachments] == ["image/png", "text/plain"]


def test_empty_alternative_gives_way():
    mail = write_mail("")
    mail.add_alternative("<p>only here</p>", subtype="html")
    assert read(mail).content == "only here"


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("gb2312", "gb18030", "喆會議😀"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("windows-874", "cp874", "สวัสดี"),
        ("iso-8859-8-i", "iso8859-8", "שלום"),
        ("iso-8859-1", "cp1252", "5€"),
        ("shift_jis", "cp932", "①髙"),
        ("iso-2022-jp", "iso2022_jp_ext", "会議ｱ"),
        ("iso-2022-kr", "iso2022_kr", "회의"),
        ("us-ascii", "utf-8", "Größe"),
        ("unknown-8bit", "utf-8", "Größe"),
        ("unheard-of", "cp1252", "Größe"),
        ("hex", "utf-8", "Größe"),
        ("PunyCode", "utf-8", "plan-b"),
        ("unicode-escape", "utf-8", r"C:\new"),
    ],
)
def test_label_is_read_as_clients_read_it_in_bodies_headers_and_file_names(label, codec, text):
    data = text.encode(codec)
    encoded, escaped = base64.b64encode(data).decode(), "".join(f"%{byte:02X}" for byte in data)
    word = f"=?{label}?B?{encoded}?="
    halves = [f"=?{label}?q?{half.replace('%', '=')}?=" for half in (escaped[:3], escaped[3:])]
    lines = [
        *(f'From: "{word}" <{MARA}>', f"To: {word} <bot@example.test>", "Subject: " + "\r\n ".join(halves)),
        *("Content-Type: multipart/mixed; boundary=b", "", "--b"),
        *(f"Content-Type: text/plain; charset={label}", "Content-Transfer-Encoding: base64", "", encoded),
        *("--b", f'Content-Type: image/png; name="{word}"', "", "PNG", "--b"),
        f"Content-Disposition: attachment; filename*0*={label}''{escaped[:3]}; filename*1*={escaped[3:]}",
        *("", "data", "--b--"),
    ]
    message = read("\r\n".join(lines).encode(), f"Authentication-Results: {NAME}; {PASS}\r\n")
    assert (message.sender_name, message.content) == (text, f"Subject: {text}\n\n{text}")
    assert [file.filename for file in message.attachments] == [text, text]


@pytest.mark.parametrize(
    ("codec", "header"), [("utf-8", ""), ("gbk", "Content-Type: text/plain; charset=gb2312\r\n")]
)
def test_unencoded_headers_are_in_utf8_or_the_bodys_charset(codec, header):
    mail = f"{header}From: 會議 <{MARA}>\r\nTo: bot@example.test\r\nSubject: 會議\r\n\r\n會議".encode(codec)
    message = read(mail, f"Authentication-Results: {NAME}; {PASS}\r\n")
    assert (message.sender_name, message.content) == ("會議", "Subject: 會議\n\n會議")


def test_thread_and_time_do_not_depend_on_the_sender():
    first = read(write_mail("hi", Message_ID=None, Date="Mon, 1 Jan 2001 00:00:00 +0000"))
    assert first.timestamp == NOW
    ids = [first.thread_id, *(f"<{number}@example.org>" for number in range(40))]
    later = read(write_mail("hi", References=" ".join(ids), Message_ID="<last@example.org>"))
    assert later.thread_id == first.thread_id
    assert later.metadata["route"]["references"] == [ids[0], *ids[-18:], "<last@example.org>"]


def test_inline_images_are_files_and_an_attached_mail_keeps_its_number():
    mail = write_mail("see")
    mail.add_related(b"PNG", maintype="image", subtype="png", disposition="inline")
    mail.add_attachment(write_mail("inner", Subject="Inner"))
    message = read(mail)
    assert message.content == "see"
    assert [file.media_type for file in message.attachments] == ["image/png"]
    assert read_file(bytes(mail), 0) == b"PNG"
    assert b"Subject: Inner" in read_file(bytes(mail), 1)


@pytest.mark.parametrize(
    "text", ["a\rBcc: x@example.org", "=?utf-8?q?a=0D=0ABcc:_x@example.org?=", "a\u2028b"]
)
def test_text_never_becomes_a_header(text):
    for content in (text, Attachment(text, f"{text}/plain", b"data")):
        data = bytes(compose("bot@example.test", Route(MARA), content, "key", NOW))
        mail = email.message_from_bytes(data, policy=email.policy.default)
        assert not any("Bcc" in part or part.defects for part in mail.walk())
        assert mail["Subject"].isprintable()
