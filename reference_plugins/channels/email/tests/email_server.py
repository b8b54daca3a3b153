"""Real mail servers on loopback: Dovecot for the whole test session, and aiosmtpd for each test."""

import asyncio
import atexit
import base64
import functools
import grp
import os
import pwd
import shutil
import smtplib
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import anyio
import attrs
import pytest
import trustme
from aiosmtpd.smtp import SMTP, AuthResult

#: Every account's password. Dovecot also takes it as an OAuth access token.
PASSWORD = "пароль-for-tests-only"
NAME = "mx.example.test"

CONFIG = """
protocols = imap lmtp
listen = 127.0.0.1
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/dovecot.log
hostname = example.test
postmaster_address = postmaster@example.test
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
auth_mechanisms = plain login xoauth2
auth_failure_delay = 0
# Unlike maildir, it numbers mails in the order of their delivery even while a client looks.
mail_location = sdbox:{folder}/mail/%u
mail_fsync = never
first_valid_uid = 1
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
passdb {{
  driver = static
  args = password={password} nodelay=y
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/mail/%u
}}
service imap {{
  service_count = 0
}}
service imap-login {{
  service_count = 0
  chroot =
  inet_listener imap {{
    port = 0
  }}
  inet_listener imaps {{
    port = {imap_port}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    address = 127.0.0.1
    port = {lmtp_port}
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
"""


@attrs.frozen
class Dovecot:
    imap_port: int
    lmtp_port: int
    ca_file: Path
    tls: ssl.SSLContext

    async def deliver(self, sender, recipient, *mails):
        def deliver():
            with smtplib.LMTP("127.0.0.1", self.lmtp_port, local_hostname="localhost") as lmtp:
                for data in mails:
                    lmtp.sendmail(sender, [recipient], data)

        await anyio.to_thread.run_sync(deliver)


@functools.cache
def dovecot():
    program = shutil.which("dovecot", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        (pytest.fail if "CI" in os.environ else pytest.skip)("needs dovecot-imapd and dovecot-lmtpd")
    # Dovecot does not handle mail as root, and its other user must be able to reach the folder.
    user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
    folder = Path(tempfile.mkdtemp(prefix="dovecot-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    folder.chmod(0o755)
    (folder / "mail").mkdir()
    os.chown(folder / "mail", user.pw_uid, user.pw_gid)

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    tls.load_cert_chain(folder / "server.pem")
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = {"imap_port": one.getsockname()[1], "lmtp_port": other.getsockname()[1]}
    names = {"user": user.pw_name, "group": grp.getgrgid(user.pw_gid).gr_name}
    config = CONFIG.format(folder=folder, password=PASSWORD, **names, **ports)
    (folder / "dovecot.conf").write_text(config, "utf-8")

    process = subprocess.Popen([program, "-F", "-c", folder / "dovecot.conf"])
    atexit.register(process.wait)
    atexit.register(process.terminate)
    while True:
        assert process.poll() is None, "Dovecot did not start"
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", ports["lmtp_port"])):
            return Dovecot(**ports, ca_file=folder / "ca.pem", tls=tls)
        time.sleep(0.02)


@attrs.define
class Submission:
    """aiosmtpd's handler. It keeps what it accepts, and has no mailboxes outside example.org."""

    accepted: list = attrs.Factory(list)
    refuse_next: str | None = None
    port: int = 0

    async def handle_RCPT(self, server, session, envelope, address, options):
        if refusal := self.refuse_next:
            self.refuse_next = None
            return refusal
        if not address.lower().endswith("@example.org"):
            return "550 5.1.1 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.accepted.append(envelope)
        return "250 OK"

    async def auth_XOAUTH2(self, server, arguments):
        given = base64.b64decode(arguments[1]).decode()
        return AuthResult(success=given.endswith(f"\1auth=Bearer {PASSWORD}\1\1"), handled=False)


@asynccontextmanager
async def open_submission(tls="starttls"):
    """`tls` is "starttls", "implicit", or None for a server that would take a password in the clear."""
    handler, context = Submission(), dovecot().tls

    def session():
        return SMTP(
            handler,
            hostname=NAME,
            tls_context=context if tls == "starttls" else None,
            require_starttls=tls == "starttls",
            auth_required=tls == "starttls",
            auth_require_tls=tls == "starttls",
            authenticator=lambda *given: AuthResult(
                success=given[-1].password == PASSWORD.encode(), handled=False
            ),
        )

    loop = asyncio.get_running_loop()
    server = await loop.create_server(session, "127.0.0.1", 0, ssl=context if tls == "implicit" else None)
    handler.port = server.sockets[0].getsockname()[1]
    with closing(server):
        yield handler


class Relay:
    """Passes TCP connections on to a port, so that they can be cut."""

    def __init__(self, target):
        self.target = target
        self.links = set()
        self.tasks = []

    async def _serve(self, reader, writer):
        async def pump(source, sink):
            with closing(sink), suppress(OSError):
                while data := await source.read(65536):
                    sink.write(data)

        self.links.add(writer)
        self.tasks.append(asyncio.current_task())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))
        self.links.discard(writer)

    def cut(self):
        while self.links:
            self.links.pop().transport.abort()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self.tasks)
