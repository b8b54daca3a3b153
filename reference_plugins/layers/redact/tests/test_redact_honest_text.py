"""Honest text stays and secrets go, in a reply, in a stream and in a file."""

import base64
import json
import string
import textwrap
import time
from random import Random

import anyio.to_thread
import pytest
from redact_samples import KEYS, discord_id, filler

from channel_router_redact import create
from channel_sdk import Attachment
from channel_sdk.testing import FakeHost

pytestmark = pytest.mark.anyio
LAYER = create(FakeHost())
ALPHANUMERIC = string.ascii_letters + string.digits
URL_SAFE = ALPHANUMERIC + "-_"


@pytest.fixture
def anyio_backend():
    return "asyncio"


def armour(edge, label="PRIVATE KEY"):
    return f"-----{edge} {label}-----"


HEADER, FOOTER = armour("BEGIN"), armour("END")


async def reply(text):
    return (await LAYER.filter_response(text)).content or text


async def file(text):
    attachment = Attachment("a.txt", "text/plain", text.encode())
    verdict = await anyio.to_thread.run_sync(LAYER.filter_file, attachment, "out")
    return verdict.attachment.data.decode() if verdict.attachment else text


async def streams_as(text, result, step=1):
    for end in range(len(text) % step, len(text) + 1, step):
        assert result.startswith((await LAYER.filter_partial(text[:end])).content), text[:end]


each_way = pytest.mark.parametrize("sent", [reply, file])

HONEST = [
    f"The file starts with:\n{HEADER}\nIf not, convert it.\n\nThen restart.",
    f"It starts with `{HEADER}`\nThen restart.",
    f"Look for {HEADER} in /etc/letsencrypt/live/example/privkey.pem and restart.",
    f"{HEADER}\n/Users/Maria/Library/Application/Support/Keys/production/server.pem",
    f"{HEADER}\nloadPrivateKeyFromEnvironmentVariable()",
    f"It starts with {HEADER} and ends with {FOOTER}.",
    f"{HEADER}\n<your key here>\n{FOOTER}",
    f"{HEADER}\n...\n{FOOTER}",
    f"{HEADER}\nProc-Type: 4,ENCRYPTED\nmeans that it has a passphrase.",
    f"{HEADER}\n{'3f7a' * 16}",
    f"{HEADER}\nFingerprint: SHA256:{filler(43)}",
    f"{HEADER} is private. Share ssh-ed25519 AAAAC3NzaC1{filler(57)} instead.",
    f"{HEADER}\n{armour('BEGIN', 'CERTIFICATE')}\n{filler(64)}\n{armour('END', 'CERTIFICATE')}",
    f"文件以 {HEADER} 开头。\n然后重启。",
    "Use MessageDeliveryController.Create.WithExponentialBackoffRetries here.",
    "Open Monthly_sales_report_north.backup.2026-03-01_before_the_migration",
    "Open NightlyBuild20260301T1200Z.x86_64.3f786850e387550fdab836ed7e6dc881",
    f"{HEADER}\nPaste Your Private Key Here And Keep The Line Breaks As They Are\n{FOOTER}",
    f"{HEADER}\n{Random(1).randbytes(32).hex(':').upper()}\n{FOOTER}",
    f"{HEADER}\n| PKCS#8 | RSA, EC, Ed25519 |\n| PKCS#1 | RSA |",
    f"{HEADER}\nopenssl pkcs8 -topk8 -nocrypt -in id_rsa -out key.p8",
    "sk-your-api-key-here",
    *(
        f"Set it to {prefix}{rest} now."
        for prefix, rest in [
            ("sk-", "proj-your-api-key-goes-here"),
            ("sk-", r"proj-your-openai-project\_key\_here"),
            ("sk-", "ant-api03-YOUR_API_KEY_GOES_HERE"),
            ("sk-", "admin-dashboard-redesign-v2-2026"),
            ("sk-", "internationalization-guide.md"),
            ("sk-", "or-v1-" + "x" * 64),
            ("sk_", "test_" + "X" * 24),
            ("ghp_", "x" * 36),
            ("ghp_", "YourPersonalAccessTokenGoesHere"),
            ("github_", "pat_rotation_reminder_interval_in_days"),
            ("glpat-", "your-gitlab-token-here"),
            ("hf_", "downloadModelWithRetriesAndBackoff"),
            ("npm_", "installDependenciesForWorkspace"),
            ("xoxb-", "1234567890-your-bot-token"),
            ("xapp-", "2026-migration-notes"),
            ("AIza", "SyYOUR_GOOGLE_MAPS_API_KEY_GOES_HERE"),
            ("GOCSPX-", "your-client-secret-goes-right-here"),
            ("syt_", "expression_levels_by_brain_region.csv"),
            ("20260301:", "AAPL_quarterly_report_final_version_2"),
            ("AKIA", "IOSFODNN7EXAMPLE"),
            ("ASIA", "PACIFIC2026SALES"),
            ("aws_secret_access_key=", "/run/secrets/production/aws/credentials/current"),
            ("aws_secret_access_key=", filler(30) + "EXAMPLEKEY"),
            ("hooks.slack.com/services/", "T00000000/B00000000/" + "X" * 24),
        ]
    ),
]


@pytest.mark.parametrize("text", HONEST)
async def test_honest_text_stays(text):
    assert await reply(text) == await file(text) == text
    await streams_as(text, text, step=3)


async def test_a_stream_goes_on_after_a_first_line_that_no_key_follows():
    text = f"{HEADER}\n" + "If not, convert it. " * 25
    assert (await LAYER.filter_partial(text)).content == text


@each_way
@pytest.mark.parametrize("frame", ["?k={}&amp;next=1", "&quot;{}&quot;and", "{}&nbsp;now", "&#39;{}&#39;"])
async def test_a_token_ends_at_an_entity_for_punctuation(sent, frame):
    assert await sent(frame.format(KEYS["github"])) == frame.format("[redacted]")


@each_way
async def test_a_telegram_address_loses_only_its_token(sent):
    frame = "https://api.telegram.org/bot{}/getMe"
    assert await sent(frame.format(KEYS["telegram"])) == frame.format("[redacted]")


@each_way
@pytest.mark.parametrize("frame", ["sk-proj-your-key-{}", "sk-proj-{}_example", "sk-proj-{}xxxxxxxx"])
async def test_words_beside_a_token_do_not_make_it_a_placeholder(sent, frame):
    assert await sent(frame.format(filler(24))) == "[redacted]"


@each_way
@pytest.mark.parametrize(
    ("prefix", "alphabet", "length"),
    [
        ("sk-", ALPHANUMERIC, 48),
        ("sk-", "0123456789abcdef", 32),
        ("sk-proj-", URL_SAFE, 156),
        ("ghp_", ALPHANUMERIC, 36),
        ("glpat-", URL_SAFE, 20),
        ("hf_", string.ascii_letters, 34),
        ("AIza", URL_SAFE, 35),
        ("ASIA", string.ascii_uppercase + "234567", 16),
        ("xoxp-2109876543-2109876544-2109876545-", "0123456789abcdef", 10),
        ("987654321:AA", URL_SAFE, 33),
        *((f"{discord_id(digits)}.{filler(6)}.", URL_SAFE, 38) for digits in range(17, 21)),
    ],
)
async def test_random_tokens_go(sent, prefix, alphabet, length):
    chance = Random(1)
    tokens = [prefix + "".join(chance.choices(alphabet, k=length)) for _ in range(200)]
    assert set((await sent(" ".join(tokens))).split()) == {"[redacted]"}


#: The label, the fields, the first bytes and the width of a line. The rest of each key is random.
KINDS = {
    "PKCS 8": ("PRIVATE KEY", [], bytes.fromhex("308204be020100"), 64),
    "EC": ("EC PRIVATE KEY", [], bytes.fromhex("30770201010420"), 64),
    "OpenSSH": ("OPENSSH PRIVATE KEY", [], b"openssh-key-v1\0", 70),
    "encrypted": (
        "RSA PRIVATE KEY",
        ["Proc-Type: 4,ENCRYPTED", f"DEK-Info: AES-128-CBC,{'3F' * 16}", ""],
        b"",
        64,
    ),
    "PGP": ("PGP PRIVATE KEY BLOCK", ["Comment: made for a test", ""], b"\x94\x58\x04", 64),
}
LAYOUTS = {
    "plain": "\n",
    "CRLF": "\r\n",
    "indented": "\n    ",
    "quoted": "\n> ",
    "JSON": r"\n",
    "JSON twice": r"\\r\\n",
    "one line": " ",
    "code": '\\n" +\n  "',
    "log": "\n12:00:01 INFO ",
    "double-spaced": "\n\n",
    "bytes": '\\n"\n  b"',
    "HTML": "<br>",
}


def key_lines(kind, size=160):
    label, fields, start, width = KINDS[kind]
    body = base64.b64encode(start + Random(kind).randbytes(size)).decode()
    return [armour("BEGIN", label), *fields], textwrap.wrap(body, width), armour("END", label)


#: Every layout with and without fields, and every kind.
each_layout = pytest.mark.parametrize(
    ("kind", "separator"),
    [
        pytest.param(kind, separator, id=f"{kind}, {name}")
        for kind in KINDS
        for name, separator in LAYOUTS.items()
        if kind in {"PKCS 8", "encrypted"} or name in {"plain", "JSON", "one line"}
    ],
)


@each_layout
async def test_a_whole_key_goes_and_nothing_else(kind, separator):
    head, body, footer = key_lines(kind)
    text, left = (
        f"Here: {separator.join([*head, *body, footer])} Then restart.",
        "Here: [redacted] Then restart.",
    )
    assert await reply(text) == await file(text) == left
    await streams_as(text, left, step=23)


@each_layout
async def test_a_key_that_is_cut_anywhere_goes_and_what_follows_stays(kind, separator):
    head, body, _ = key_lines(kind)
    # Less than that is a fixed start, a public number or ciphertext.
    shortest = 8 if len(head) == 1 else 48 if separator.endswith(("INFO ", 'b"')) else 16
    for number, line in enumerate(body[:2]):
        first = 1 if number else shortest
        for cut in (*range(first, len(line), 21), len(line)):
            for after in ("", "\nIf not, convert it.\n\nThen restart."):
                text = separator.join([*head, *body[:number], line[:cut]]) + after
                assert await reply(text) == await file(text) == "[redacted]" + after, text


def in_groups(kind, widths):
    head, lines, footer = key_lines(kind)
    body, groups, chance = "".join(lines).rstrip("="), [], Random(1)
    while body:
        groups.append(body[: chance.choice(widths)])
        body = body.removeprefix(groups[-1])
    return head, groups, footer


@each_way
@pytest.mark.parametrize(
    "widths", [[1], [2], [4], [7], [8], [20], [76], [2000], range(1, 8), range(1, 40)], ids=str
)
async def test_a_key_goes_however_it_is_wrapped(sent, widths):
    after = "\nIf not, convert it."
    for kind in ("PKCS 8", "PGP", "encrypted"):
        head, groups, footer = in_groups(kind, widths)
        for separator in ("\n", " ", ", ", r"\n", "\n> ", "\n12:00:01 INFO "):
            for end in ([footer], []):
                text = separator.join(head + groups + end) + after
                assert await sent(text) == "[redacted]" + after, text


@each_way
async def test_any_white_space_may_lie_inside_a_key(sent):
    head, body, footer = key_lines("PGP")
    assert await sent(("\n" + " " * 1000).join([*head, *body, footer])) == "[redacted]"


@pytest.mark.parametrize("widths", [[1], [4], range(1, 8)], ids=str)
async def test_a_stream_shows_nothing_of_a_key_in_short_groups(widths):
    head, groups, footer = in_groups("PKCS 8", widths)
    await streams_as(f"Here: {' '.join([*head, *groups, footer])} Done.", "Here: [redacted] Done.", 5)


@pytest.mark.parametrize("unit", [HEADER, f"{HEADER} s", f"{HEADER}\nMIIE\n", f"`{HEADER}`\\_*"])
async def test_a_stream_of_first_lines_takes_little_time(unit):
    began = time.process_time()
    await LAYER.filter_partial(unit * (100_000 // len(unit)))
    assert time.process_time() - began < 2


@each_way
@pytest.mark.parametrize(
    "after",
    [
        "\n\nDone",
        "\nDone.",
        "\n```\nDone",
        "\n1. Restart",
        "\nOpenSSL can't read it",
        f"\nIt lacks its {FOOTER}",
    ],
)
async def test_text_after_a_full_line_stays(sent, after):
    assert await sent(f"{HEADER}\n{filler(64)}{after}") == "[redacted]" + after


@each_way
async def test_names_after_a_key_that_is_cut_short_stay(sent):
    after = "\nPyOpenSSL wants RSAPrivateKeyWithSerialization, from /etc/ssl/private/Server.pem"
    assert await sent(f"{HEADER}\n{filler(64)}\nZq7{after}") == "[redacted]" + after


@each_way
async def test_the_next_field_after_a_key_that_is_cut_short_stays(sent):
    text = json.dumps({"key": f"{HEADER}\n{filler(64)}", "id": "one"})
    assert json.loads(await sent(text)) == {"key": "[redacted]", "id": "one"}


@pytest.mark.parametrize("footer", ["", f"\n{FOOTER}"], ids=["cut short", "whole"])
async def test_a_remark_inside_a_key_stays_only_if_the_key_is_cut_short(footer):
    frame = "{}\n\nand it goes on:\n\n{}\nDone."
    text = frame.format(f"{HEADER}\n{filler(64)}", filler(30) + footer)
    left = "[redacted]\nDone." if footer else frame.format("[redacted]", "[redacted]")
    assert await reply(text) == await file(text) == left
    await streams_as(text, left)


@each_way
@pytest.mark.parametrize("start", [HEADER, f"{HEADER}\n{filler(64)}\n", "sk-proj-"])
@pytest.mark.parametrize("unit", ["a-", "Abc", "x", "\\", "a ", "-", f"{HEADER} ", f"{filler(64)}\n"])
async def test_hostile_text_takes_no_quadratic_time(sent, start, unit):
    began = time.process_time()
    await sent(start + unit * (15_000 // len(unit)) + "Z9z")
    assert time.process_time() - began < 2
