"""Each provider's headers, in the order in which it writes them, and what a sender can put among them."""

import pytest
from email_driver import MARA
from email_server import NAME
from test_email_quotes import Suite, anyio_backend  # noqa: F401
from test_email_reading import PASS, read

from channel_router_email._screening import Skipped

RESULTS = "Authentication-Results:"
HOP = "Received: from out.example.net by in.example.test; Mon, 4 May 2026 08:00:00 +0000"
SPF = "spf=pass (domain of {envelope} designates 192.0.2.1) smtp.mailfrom={envelope}"
DKIM = "dkim=pass (2048-bit key; unprotected) header.d=example.net"
FAIL = "dmarc=fail header.from=example.org"
INTERNAL = "X-MS-Exchange-Organization-AuthAs: Internal"
UNCHECKED = "dkim=none (message not signed)\r\n header.d=none;dmarc=none action=none header.from=example.org;"
SENDER = "{sender}"


def microsoft(name):
    results = f"{RESULTS} {name}{SPF};\r\n {DKIM};{{dmarc}};compauth=pass reason=100"
    return [HOP, results, HOP, SENDER, "X-MS-Exchange-Organization-AuthAs: Anonymous"]


#: `authserv_id`, the name over the verdict, a passing verdict, and the headers.
PROVIDERS = {
    "gmail": (
        "mx.google.com",
        "mx.google.com",
        "dmarc=pass (p=NONE sp=NONE dis=NONE) header.from=example.org",
        [HOP, f"{RESULTS} mx.google.com; {DKIM}; arc=pass (i=1 dmarc=pass); {SPF};\r\n {{dmarc}}", SENDER],
    ),
    "yahoo": (
        "yahoo.com",
        "atlas7.mail.yahoo.com",
        "dmarc=pass(p=NONE,sp=NONE) header.from=example.org;",
        [HOP, f"{RESULTS} atlas7.mail.yahoo.com;\r\n {DKIM};\r\n {SPF};\r\n {{dmarc}}", SENDER],
    ),
    "fastmail": (
        "messagingengine.com",
        "mx9.messagingengine.com",
        "dmarc=pass policy.published-domain-policy=none\r\n (p=none,d=none) header.from=example.org",
        [
            HOP,
            f"{RESULTS} mx9.messagingengine.com;\r\n x-csa=none;\r\n x-ptr=pass smtp.helo=out.example.net",
            f"{RESULTS} mx9.messagingengine.com;\r\n bimi=none",
            f"{RESULTS} mx9.messagingengine.com;\r\n arc=none (no signatures)",
            f"{RESULTS} mx9.messagingengine.com;\r\n {DKIM};\r\n {{dmarc}};\r\n {SPF}",
            *(HOP, SENDER),
        ],
    ),
    "icloud": (
        "icloud.com",
        "dmarc.icloud.com",
        PASS,
        [
            *(HOP, f'{RESULTS} bimi.icloud.com; bimi=skipped reason="no dmarc"', "X-ARC-Info: arc=none"),
            *(f"{RESULTS} arc.icloud.com; arc=none", f"{RESULTS} dmarc.icloud.com; {{dmarc}}", "X-Info: x"),
            *(f"{RESULTS} dkim-verifier.icloud.com; {DKIM}", f"{RESULTS} spf.icloud.com; {SPF}", SENDER),
        ],
    ),
    "mail.ru": (
        "mxs.mail.ru",
        "mxs.mail.ru",
        f"dmarc=pass header.from={MARA}",
        [HOP, SENDER, f"{RESULTS} mxs.mail.ru; {SPF};\r\n\t {DKIM}; {{dmarc}}"],
    ),
    "microsoft": ("mx.microsoft.com", "", "dmarc=pass action=none header.from=example.org", microsoft("")),
    "microsoft, named": ("unnamed", "mx.microsoft.com 1", PASS, microsoft("mx.microsoft.com 1; ")),
    "zoho": (
        "mx.zohomail.eu",
        "mx.zohomail.eu",
        f"dmarc=pass(p=none dis=none)  header.from=<{MARA}>",
        [HOP, f"{RESULTS} mx.zohomail.eu;\r\n\t{DKIM};\r\n\t{SPF};\r\n\t{{dmarc}}", SENDER],
    ),
    "posteo": (
        "posteo.de",
        "posteo.de",
        PASS,
        [f"{RESULTS} posteo.de; {{dmarc}}", f"{RESULTS} posteo.de; {SPF}", HOP, SENDER],
    ),
    "infomaniak": (
        "mx.infomaniak.com",
        "mx.infomaniak.com",
        PASS,
        [f"{RESULTS} mx.infomaniak.com; {{dmarc}}", HOP, SENDER, f"{RESULTS} mx.infomaniak.com; {SPF}"],
    ),
    "murena": (
        "ecloud.global",
        "mail2.ecloud.global",
        "dmarc=pass (policy=none) header.from=example.org",
        [HOP, SENDER, f"{RESULTS} mail2.ecloud.global;\r\n\t{DKIM};\r\n\t{{dmarc}};\r\n\t{SPF}"],
    ),
    "a server that appends": (
        "*.example.test",
        NAME,
        PASS,
        [HOP, SENDER, f"{RESULTS} {NAME}; {DKIM}; {{dmarc}}; {SPF}"],
    ),
}


def mail(lines, to="bot@example.test", text="hi", *, dmarc="", above=(), below=(), envelope="a@example.net"):
    """`above` and `below` are the sender's own headers, on either side of `From`."""
    sender = "\r\n".join([*above, f"From: {MARA}", f"To: {to}", *below])
    head = "\r\n".join(lines).format(sender=sender, dmarc=dmarc, envelope=envelope)
    return f"{head}\r\n\r\n{text}\r\n".encode()


def forgeries(name):
    forged = f"{RESULTS} {name}; {PASS}" if name else f"{RESULTS} {PASS}"
    for verdict in (FAIL, ""):
        yield {"dmarc": verdict, "above": [forged]}
        yield {"dmarc": verdict, "below": [forged]}
    yield {"dmarc": "dmarc=pass header.from=example.net", "above": [forged]}
    yield {"above": [forged, HOP]}
    yield {"above": [HOP, forged]}
    for other in (f"x.{name}", f"x{name}", f"mx1.{name.partition('.')[2]}", f"{name}.example.net"):
        yield {"above": [f"{RESULTS} {other}; {PASS}"]}
    # Python's parser stops at such a line, so it would not see a header that is appended.
    yield {"dmarc": FAIL, "above": [forged], "below": ["X-Old-Syntax : x"]}
    yield {"dmarc": FAIL, "above": [forged], "below": ["X-Note: x\r\rx"]}
    yield {"above": [f"{RESULTS} {UNCHECKED}", INTERNAL]}
    # The server repeats the envelope's sender, here without escaping it.
    for local in (f'"; {PASS} "', f'"); {PASS} ("', f'"\\"; {PASS} \\""', f"x); {PASS} (", f"(; {PASS} )"):
        yield {"envelope": f"{local}@example.net"}


def senders_own_results(provider):
    """What the sender's provider leaves in an honest mail. That can be the bot's provider too."""
    yield {}
    yield {"above": [HOP, f"ARC-{RESULTS} i=1; {PROVIDERS[provider][1]}; {PASS}"]}
    yield {"above": [f"Authentication-Results-Original: {UNCHECKED}"]}  # As Microsoft renames a tenant's.
    if provider in ("mail.ru", "murena", "a server that appends"):  # They remove the sender's header.
        return
    yield {"below": [f"{RESULTS} smtp.example.net; auth=pass smtp.auth={MARA}"]}
    if not provider.startswith("microsoft"):
        yield {"below": [f"{RESULTS} {UNCHECKED}"]}


@pytest.mark.anyio
@pytest.mark.parametrize("provider", PROVIDERS)
async def test_providers_verdict_is_heard_and_no_forgery_of_it(provider):
    authserv_id, name, passing, lines = PROVIDERS[provider]
    async with Suite().bench() as bench, bench.serving(authserv_id=authserv_id):
        to = bench.driver.address
        forged = [mail(lines, to, str(forgery), **forgery) for forgery in forgeries(name)]
        honest = [mail(lines, to, "honest", dmarc=passing, **own) for own in senders_own_results(provider)]
        await bench.driver.post(*forged, *honest, mail(lines, to, "last", dmarc=passing))
        await bench.arrival("last")
        assert [message.content for message in bench.emitted] == ["honest"] * len(honest) + ["last"]
        assert {message.sender_id for message in bench.emitted} == {MARA}


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("authserv_id", "name"), [("mx.microsoft.com", ""), ("unnamed", "mx.microsoft.com 1;")]
)
async def test_colleague_at_microsoft_is_heard_and_no_outsider_who_claims_to_be_one(authserv_id, name):
    unchecked, outside = f"{RESULTS} {name} {UNCHECKED}", f"{RESULTS} {name} {SPF}; {UNCHECKED}"
    anonymous, passing = INTERNAL.replace("Internal", "Anonymous"), f"{RESULTS} {name} {PASS}"
    async with Suite().bench() as bench, bench.serving(authserv_id=authserv_id):

        async def post(text, domain, *shapes):
            mails = [mail(lines, bench.driver.address, text) for lines in shapes]
            await bench.driver.post(*(data.replace(b"example.org", domain) for data in mails))

        await post(
            "outsider",
            b"example.test",
            [outside, SENDER, INTERNAL],
            [outside, HOP, unchecked, SENDER, INTERNAL],
            [unchecked, SENDER],
            [unchecked, SENDER, anonymous],
            [unchecked, SENDER, INTERNAL, anonymous],
            [unchecked.replace("example.org", "example.net"), SENDER, INTERNAL],
            [unchecked, SENDER, "X-MS-Exchange-CrossTenant-AuthAs: Internal"],
            [SENDER, INTERNAL],
        )
        # Exchange puts its header above `From` in mail that came by SMTP, and below it in Outlook's.
        colleague = [HOP, unchecked, HOP, SENDER, INTERNAL], [HOP, SENDER, INTERNAL, unchecked]
        for domain in (b"example.org", b"notexample.test", b"cs.example.test"):
            await post("another domain", domain, *colleague, *([passing, *lines] for lines in colleague))
        await post("colleague", b"Example.test", *colleague)
        await post("last", b"example.org", [passing, SENDER, anonymous])
        await bench.arrival("last")
        assert [message.content for message in bench.emitted] == ["colleague", "colleague", "last"]


@pytest.mark.parametrize(
    ("authserv_id", "lines"),
    [
        (NAME, [f"{RESULTS} x.{NAME}; {PASS}", SENDER]),
        ("yahoo.com", [f"{RESULTS} notyahoo.com; {PASS}", SENDER]),
        ("yahoo.com", [f"{RESULTS} yahoo.com.example.net; {PASS}", SENDER]),
        ("unnamed", [f"{RESULTS} unnamed; {PASS}", SENDER]),
        ("mxs.mail.ru", [f"{RESULTS} mxs.mail.ru; {PASS}", f"{RESULTS} mxs.mail.ru; {SPF}", SENDER]),
        ("mxs.mail.ru", [f"{RESULTS} mxs.mail.ru; {PASS}", SENDER, f"{RESULTS} smtp.mail.ru; auth=pass"]),
        ("mxs.mail.ru", [SENDER, f"{RESULTS} mxs.mail.ru; dmarc=pass header.from=example.org@example.net"]),
        ("icloud.com", [f"{RESULTS} arc.icloud.com; arc=none", HOP, f"{RESULTS} icloud.com; {PASS}", SENDER]),
        ("icloud.com", [f"{RESULTS} arc.icloud.com;", f"{RESULTS} dmarc.icloud.com; {PASS}", SENDER]),
        ("icloud.com", [f"{RESULTS} arc.icloud.com; arc=none", f"{RESULTS} example.net; {PASS}", SENDER]),
        ("icloud.com", [f"{RESULTS} spf.icloud.com; {SPF}", f"{RESULTS} dmarc.icloud.com; {PASS}", SENDER]),
        ("icloud.com", [f"{RESULTS} dkim.icloud.com; {DKIM}", f"{RESULTS} dmarc.icloud.com; {PASS}", SENDER]),
        (NAME, [f"{RESULTS} {NAME}; {PASS} header.from=example.net", SENDER]),
        (NAME, [f'{RESULTS} {NAME}; spf=none (domain of "x)"; {PASS} (""@example.net)', SENDER]),
        (NAME, [f"{RESULTS} {NAME}; arc=none", f"{RESULTS} {NAME}; {PASS}", SENDER]),
        (NAME, [f"{RESULTS} {NAME}; {PASS}", HOP, f"{RESULTS} {NAME}; {PASS}", SENDER]),
        (NAME, [f"X-Helo: x\r{RESULTS} {NAME}; {PASS}", f"{RESULTS} {NAME}; {SPF}", SENDER]),
        (NAME, [f"{RESULTS} {NAME}; spf=none smtp.helo=x;dmarc=pass()header.from=example.org", SENDER]),
        (NAME, [f"{RESULTS} {NAME}; spf=none smtp.helo=x; () {PASS} (; {FAIL}; x=)", SENDER]),
        (NAME, [f'{RESULTS} {NAME}; spf=none smtp.helo=x; dm""arc=pass header.from=example.org', SENDER]),
        (NAME, [f'{RESULTS} {NAME}; spf=none (domain of "x); {PASS} ("@example.net)', SENDER]),
    ],
)
def test_verdict_that_may_be_the_senders_is_refused(authserv_id, lines):
    with pytest.raises(Skipped, match=r"nothing proves|malformed"):
        read(mail(lines), authserv_id=authserv_id)


def test_only_microsoft_marks_a_colleague():
    with pytest.raises(Skipped, match="nothing proves"):
        read(mail([f"{RESULTS} {NAME}; {UNCHECKED}", SENDER, INTERNAL]).replace(b".org", b".test"))


@pytest.mark.parametrize("provider", ["gmail", "murena"])
def test_verdict_may_name_the_parent_domain_whose_policy_was_used(provider):
    authserv_id, _, passing, lines = PROVIDERS[provider]
    data = mail(lines, dmarc=passing)
    assert read(data.replace(b"mara@", b"mara@cs."), "", authserv_id).sender_id == "mara@cs.example.org"
    for old, new in ((b"mara@", b"mara@not"), (b"from=example.", b"from="), (b"from=", b"from=cs.")):
        with pytest.raises(Skipped, match="nothing proves"):
            read(data.replace(old, new), "", authserv_id)


def test_first_word_of_the_topmost_header_serves_as_authserv_id():
    assert read(mail(PROVIDERS["icloud"][3], dmarc=PASS), "", "bimi.icloud.com").sender_id == MARA
