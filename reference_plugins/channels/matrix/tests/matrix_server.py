"""A real Synapse for the whole test session, and a proxy before it that can cut links and refuse requests."""

import atexit
import base64
import functools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
from aiohttp import web
from yarl import URL

from channel_sdk.testing.server import FakeServer

ENVIRONMENT = Path(__file__).parents[4] / ".servers" / "synapse"
FAST = {"per_second": 1000, "burst_count": 1000}
MAX_UPLOAD_BYTES = 100_000


def _config(folder, port):
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
    return {
        "server_name": "localhost",
        "listeners": [listener | {"resources": [{"names": ["client"]}]}],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": f"{folder}/media",
        "max_upload_size": MAX_UPLOAD_BYTES,
        "signing_key": f"ed25519 test {base64.b64encode(os.urandom(32)).decode()}",
        "macaroon_secret_key": "for-tests-only",
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "send_federation": False,
        "presence": {"enabled": False},
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "rc_message": FAST,
        "rc_registration": FAST,
        "rc_login": {"address": FAST, "account": FAST},
        "rc_room_creation": FAST,
        "rc_joins": {"local": FAST},
        "rc_invites": {"per_room": FAST, "per_user": FAST, "per_issuer": FAST},
    }


@functools.cache
def synapse():
    """Return the homeserver's URL."""
    if not (ENVIRONMENT / "bin" / "synapse_homeserver").exists():
        install = "uv venv .servers/synapse && uv pip install -p .servers/synapse matrix-synapse"
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"needs Synapse: {install}")
    folder = Path(tempfile.mkdtemp(prefix="synapse-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "config.yaml").write_text(json.dumps(_config(folder, port)))
    command = [ENVIRONMENT / "bin" / "python", "-m", "synapse.app.homeserver", "-c", "config.yaml"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    atexit.register(process.wait)
    atexit.register(process.kill)
    url = f"http://127.0.0.1:{port}"
    while True:
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
            return url
        time.sleep(0.1)


class Proxy(FakeServer):
    """Passes the bot's requests on to Synapse."""

    def __init__(self, http):
        self._http = http
        #: The syncs that are being held open.
        self.polls = set()
        #: The answer to the next request whose path holds the key, in place of Synapse's.
        self.refusals = {}
        #: Changes Synapse's answer to the next request whose path holds the key. None loses the answer.
        self.changes = {}
        self.paths = []
        self.is_down = False
        #: While set, it answers every request for a single event.
        self.event_look_up = None

    def routes(self):
        return [web.route("*", "/{path:.*}", self._pass_on)]

    async def _pass_on(self, request):
        assert "access_token" not in request.query
        assert request.method != "POST" or request.body_exists  # Only Synapse does without one.
        self.paths.append(request.path)
        if self.is_down:
            return web.Response(status=502, body="Hors service, désolé".encode("latin-1"))
        for part in self.refusals:
            if part in request.path:
                return self.refusals.pop(part)
        if self.event_look_up and "/event/" in request.path:
            return await self.event_look_up()
        url = URL(synapse() + request.rel_url.raw_path_qs, encoded=True)
        headers = {name: request.headers.get(name, "") for name in ("Authorization", "Content-Type")}
        body = await request.read()
        if "timeout" in request.query:
            self.polls.add(id(request))
        try:
            async with self._http.request(request.method, url, headers=headers, data=body) as answer:
                body = await answer.read()
                if part := next((part for part in self.changes if part in request.path), None):
                    change = self.changes.pop(part)
                    return web.json_response(change(json.loads(body))) if change else web.Response(status=504)
                return web.Response(status=answer.status, body=body, content_type=answer.content_type)
        finally:
            self.polls.discard(id(request))
