"""Real IRC servers on loopback, and a plain client that shares no code with the plugin.

All are synchronous context managers that belong to no event loop, so that many tests can share them.
"""

import os
import queue
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import trustme

PATIENCE = 30
PASSWORD = "correct-horse-staple"

INSPIRCD_MODULES = """cap ircv3 ircv3_capnotify ircv3_accounttag ircv3_ctctags ircv3_echomessage ircv3_msgid
ircv3_servertime ircv3_batch ircv3_chghost botmode chanhistory ssl_gnutls services_account sasl spanningtree
hidechans denychans"""
INSPIRCD_CONFIG = """
<server name="irc.test" description="test" network="Test">
<admin name="test" nick="test" email="test@example.test">
<bind address="127.0.0.1" port="{port}" type="clients">
<bind address="127.0.0.1" port="{tls_port}" type="clients" sslprofile="main">
<bind address="127.0.0.1" port="{link_port}" type="servers">
<path datadir="{folder}" logdir="{folder}" runtimedir="{folder}">
<dns enabled="no" server="127.0.0.1" sourceip="127.0.0.1">
<performance clonesonconnect="no">
<connect allow="*" resolvehostnames="no" useident="no" localmax="1000" globalmax="1000" maxchans="1000"
         fakelag="no" threshold="100000" commandrate="1000000" recvq="1M">
<sslprofile name="main" provider="gnutls" certfile="{folder}/cert.pem" keyfile="{folder}/key.pem"
            requestclientcert="no">
<chanhistory bots="yes">
<sasl target="services.test" requiressl="no">
<link name="services.test" ipaddr="127.0.0.1" port="{link_port}" allowmask="127.0.0.0/8"
      sendpass="link" recvpass="link">
<uline server="services.test" silent="yes">
<badnick nick="Held" reason="held for now">
<badchan name="#forbidden" reason="not here">
<class name="modules" commands="LOADMODULE UNLOADMODULE">
<type name="admin" classes="modules">
<oper name="admin" password="admin" host="*@127.0.0.1" type="admin">
"""
ANOPE_CONFIG = """
uplink { host = "127.0.0.1"; port = %(link_port)d; password = "link" }
serverinfo { name = "services.test"; description = "test"; id = "00A"; pid = "%(folder)s/anope.pid"
             motd = "/dev/null" }
networkinfo { networkname = "Test"; nicklen = 30; userlen = 10; hostlen = 64; chanlen = 64 }
options { casemap = "rfc1459"; readtimeout = 5s; warningtimeout = 4h; timeoutcheck = 3s; retrywait = 1s
          updatetimeout = 5m; expiretimeout = 30m }
mail { usemail = no }
module { name = "inspircd3" }
module { name = "enc_sha256" }
module { name = "m_sasl" }
service { nick = "NickServ"; user = "services"; host = "services.test"; gecos = "NickServ" }
module { name = "nickserv"; client = "NickServ"; forceemail = no; regdelay = 0s }
module { name = "ns_register"; registration = "none" }
command { service = "NickServ"; name = "REGISTER"; command = "nickserv/register" }
"""
NGIRCD_CONFIG = """
[Global]
Name = irc.test
Info = test
Listen = 127.0.0.1
Ports = {port}
MotdPhrase = test
Password = {password}
[Limits]
MaxConnectionsIP = 0
MaxJoins = 0
MaxNickLength = 30
MaxPenaltyTime = 0
[Options]
DNS = no
Ident = no
PAM = no
"""


@dataclass(frozen=True)
class Server:
    port: int
    #: Only InspIRCd has these, and with them accounts and tags.
    tls_port: int | None = None
    ca_file: Path | None = None


@contextmanager
def inspircd():
    """Run InspIRCd with Anope. Services link up a moment later, which `Client.register` waits for."""
    _require("inspircd", "anope")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ports = dict(zip(("port", "tls_port", "link_port"), _free_ports(3), strict=True))
        authority = trustme.CA()
        certificate = authority.issue_cert("localhost", "127.0.0.1")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        certificate.private_key_pem.write_to_path(folder / "key.pem")
        modules = "".join(f'<module name="{module}">\n' for module in INSPIRCD_MODULES.split())
        (folder / "inspircd.conf").write_text(modules + INSPIRCD_CONFIG.format(folder=folder, **ports))
        (folder / "services.conf").write_text(ANOPE_CONFIG % {"folder": folder, **ports})
        # Anope pauses for three seconds if it is started as root.
        user = "irc" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        ircd = ["inspircd", "--nofork", "--nopid", "--runasroot", "--config", folder / "inspircd.conf"]
        anope = ["anope", "--nofork", *(f"--{kind}dir={folder}" for kind in ("conf", "db", "log"))]
        anope += ["--modulesdir=/usr/lib/anope", "--localedir=/usr/share/anope/locale"]
        with _process(ircd, folder, ports["port"]), _process(anope, folder, user=user):
            yield Server(ports["port"], ports["tls_port"], folder / "ca.pem")


@contextmanager
def ngircd(password=""):
    """Run ngIRCd, which has no SASL, no accounts and no tags."""
    _require("ngircd")
    with tempfile.TemporaryDirectory() as name:
        folder, [port] = Path(name), _free_ports(1)
        (folder / "ngircd.conf").write_text(NGIRCD_CONFIG.format(port=port, password=password))
        with _process(["ngircd", "-n", "-f", folder / "ngircd.conf"], folder, port):
            yield Server(port)


class Client:
    """`with Client(server, "mara") as mara:` connects. Calls block only until the server has answered."""

    def __init__(self, server, nick):
        self.nick = nick
        #: Every line received, without its ending.
        self.lines = []
        self._server = server
        self._pongs = queue.Queue()

    def __enter__(self):
        self._socket = socket.create_connection(("127.0.0.1", self._server.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()
        if self._server.tls_port:
            self.send("CAP REQ :message-tags", "CAP END")
        self.send(f"NICK {self.nick}", f"USER {self.nick[:8].lower()} 0 * :test")
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self.send("QUIT")
        self._thread.join(PATIENCE)
        self._socket.close()

    def send(self, *lines):
        self._socket.sendall("".join(f"{line}\r\n" for line in lines).encode(errors="surrogateescape"))

    def ask(self, *lines):
        """Send lines, and return all that arrives until the server has dealt with them."""
        _until(lambda: any(" 001 " in line for line in self.lines), f"{self.nick} to be welcomed")
        start = len(self.lines)
        self.send(*lines, f"PING {uuid.uuid4().hex}")
        return self.lines[start : self._pongs.get(timeout=PATIENCE)]

    def say(self, target, text):
        self.ask(f"PRIVMSG {target} :{text}")

    def rename(self, nick):
        self.ask(f"NICK {nick}")
        self.nick = nick

    def register(self):
        """Make an account of this nick, with `PASSWORD`, and be logged in to it."""
        _until(lambda: "NickServ" in "".join(self.ask("ISON NickServ")), "services")
        self.say("NickServ", f"REGISTER {PASSWORD}")
        _until(lambda: any(" 900 " in line for line in self.lines), "the account")

    def members(self, room):
        names = (line.rpartition(" :")[2] for line in self.ask(f"NAMES {room}") if " 353 " in line)
        return {name.lstrip("@+") for name in " ".join(names).split()}

    def heard(self, target, since=0):
        """Return (nick, text) for each message to a room or to this client, from line number `since`."""
        pattern = re.compile(rf"(?:@\S+ )?:([^! ]+)!\S+ PRIVMSG {re.escape(target)} :?(.*)", re.IGNORECASE)
        return [found.groups() for line in self.lines[since:] if (found := pattern.fullmatch(line))]

    def id_of(self, text):
        """Return the `msgid` of the latest message that ends with `text`, or None if there is none."""
        self.ask()
        lines = (line for line in reversed(self.lines) if " PRIVMSG " in line and line.endswith(text))
        return next((re.search(r"[@;]msgid=([^; ]+)", line)[1] for line in lines), None)

    def _read(self):
        with suppress(OSError), self._socket.makefile("rb") as stream:
            for data in stream:
                line = data.decode(errors="replace").rstrip("\r\n")
                if ping := re.fullmatch(r"(?:@\S+ )?PING (.*)", line):
                    self.send(f"PONG {ping[1]}")
                elif re.match(r"(?:@\S+ )?:\S+ PONG ", line):
                    self._pongs.put(len(self.lines))
                else:
                    self.lines.append(line)


def _require(*programs):
    if missing := [program for program in programs if not _which(program)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"not installed: {', '.join(missing)}")


def _which(program):
    return shutil.which(program) or shutil.which(program, path="/usr/sbin")


def _free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def _until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)


@contextmanager
def _process(command, folder, port=None, user=None):
    log = folder / f"{command[0]}.out"

    def is_ready():
        assert process.poll() is None, f"{command[0]} ended: {log.read_text()}"
        with socket.socket() as probe:
            return port is None or probe.connect_ex(("127.0.0.1", port)) == 0

    arguments = [_which(command[0]), *command[1:]]
    with (
        log.open("w") as output,
        subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=folder, user=user
        ) as process,
    ):
        try:
            _until(is_ready, command[0])
            yield
        finally:
            process.kill()
