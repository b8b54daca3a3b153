"""A person who writes to the bot's mailbox, and reads what the bot hands to its SMTP server."""

import email.policy
import uuid
from contextlib import asynccontextmanager
from email.message import EmailMessage
from functools import partial
from types import MappingProxyType
from unittest import mock

from email_server import NAME, PASSWORD, Relay, dovecot, open_submission

from channel_sdk import Attachment, Backoff
from channel_sdk.testing import Driver, Said, Seen, eventually

MARA, JUN = "mara@example.org", "jun@example.org"


def new_id():
    return f"<{uuid.uuid4().hex}@example.org>"


def write_mail(text, to="bot@example.test", **headers):
    """Return a mail as a server that checks DMARC stores it. A header set to None is left out."""
    defaults = {
        "Authentication_Results": f"{NAME}; dmarc=pass (p=reject) header.from=example.org",
        "From": f"Mara <{MARA}>",
        "To": to,
        "Message_ID": new_id(),
    }
    mail = EmailMessage(email.policy.SMTP.clone(max_line_length=998))
    for name, value in (defaults | headers).items():
        if value is not None:
            mail[name.replace("_", "-")] = value
    mail.set_content(text, cte="base64")
    return mail


def quoting(text, original, author=f"Jun <{JUN}>"):
    """Return the body of a reply, as most clients write it."""
    return f"{text}\n\nOn Mon, 4 May 2026, {author} wrote:\n> " + original.replace("\n", "\n> ")


class EmailDriver(Driver):
    lacks = MappingProxyType(
        {
            "groups": "each sender is a chat of their own",
            "mentions": "mail has none",
            "mass_mentions": "text names no recipients",
            "bots": "automatic mail is never passed on",
            "edits": "mail has none",
            "deletes": "mail has none",
        }
    )
    wrong_credentials = MappingProxyType({"password": "not-the-password"})
    missing_chat_id = "nobody@example.net"
    speaks_first = True
    own_loggers = ("mail.log",)

    def __init__(self, relay, submission):
        self.relay = relay
        self.submission = submission
        self.address = f"bot-{uuid.uuid4().hex}@example.test"
        self._thread = new_id()

    @property
    def settings(self):
        return {
            "address": self.address,
            "password": PASSWORD,
            "authserv_id": NAME,
            "imap_host": "127.0.0.1",
            "imap_port": self.relay.port,
            "smtp_host": "127.0.0.1",
            "smtp_port": self.submission.port,
            "ca_file": str(dovecot().ca_file),
        }

    async def wait_until_listening(self):
        # The first connection is that of `start`, which notes where old mail ends.
        await eventually(
            lambda: len(self.relay.tasks) > 1 and self.relay.links, "the bot to read its mailbox"
        )

    async def post(self, *mails):
        await dovecot().deliver(MARA, self.address, *map(bytes, mails))

    async def write(self, text, **headers):
        await self.post(mail := write_mail(text, self.address, **headers))
        return mail

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        sender = self.address if speaker == "self" else MARA
        parent = self._thread if place == "thread" else None
        mail = write_mail(text, self.address, From=sender, In_Reply_To=parent, References=parent)
        if file:
            maintype, subtype = file.media_type.split("/")
            mail.add_attachment(file.data, maintype=maintype, subtype=subtype, filename=file.filename)
        await self.post(mail)
        return Said(sender, sender, thread_id=parent or str(mail["Message-ID"]))

    async def say_quoting(self, text, original):
        """Jun wrote to Mara alone, so the bot has only her quote of it."""
        await self.write(quoting(text, original), In_Reply_To=(parent := new_id()), References=parent)
        return Said(JUN, JUN), Said(MARA, MARA, thread_id=parent)

    async def say_under(self, text, root):
        thread = str((await self.write(root, From=JUN, Cc=MARA))["Message-ID"])
        await self.write(text, In_Reply_To=thread, References=thread)
        return Said(JUN, JUN, thread_id=thread), Said(MARA, MARA, thread_id=thread)

    async def say_forwarding(self, original):
        intro = f"---------- Forwarded message ---------\nFrom: Jun <{JUN}>\nDate: 4 May 2026\nSubject: News"
        mail = await self.write(f"{intro}\n\n{original}", Subject="Fwd: News")
        return Said(MARA, MARA, thread_id=str(mail["Message-ID"]))

    def sent(self, address=MARA):
        return [
            email.message_from_bytes(envelope.content, policy=email.policy.default)
            for envelope in self.submission.accepted
            if address in map(str.lower, envelope.rcpt_tos)
        ]

    async def seen(self, chat_id):
        return [
            Seen(
                text=body.get_content().replace("\r\n", "\n").rstrip() if (body := mail.get_body()) else "",
                thread_id=mail["References"] and mail["References"].split()[0],
                files=[
                    Attachment(part.get_filename(), part.get_content_type(), part.get_payload(decode=True))
                    for part in mail.iter_attachments()
                ],
            )
            for mail in self.sent(chat_id)
        ]

    async def throttle(self, seconds):
        self.submission.refuse_next = "451 4.7.0 Too many messages, slow down"

    async def drop_link(self):
        self.relay.cut()

    async def simulate_outage(self):
        self.submission.refuse_next = "451 4.3.0 Local error in processing"

    async def say_malformed(self):
        await dovecot().deliver(MARA, self.address, b"From: <\xff\r\nContent-Type: multipart/mixed\r\n\r\n--")

    async def say_claiming_time(self, text, time):
        await self.write(text, Date=time)


@asynccontextmanager
async def open_driver():
    async with Relay(dovecot().imap_port) as relay, open_submission() as submission:
        # Dovecot takes half a second to wake an IDLE, so the channel looks sooner by itself.
        with mock.patch("channel_router_email._channel.Backoff", partial(Backoff, first=0.02)):
            yield EmailDriver(relay, submission)
