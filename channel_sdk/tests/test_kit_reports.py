"""A failed check leads an author to the cause."""

import hashlib
import hmac
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from kit_platform import TOKEN, PagerWebhookDriver, open_driver
from kit_plugins import WebhookPager, WebhookSuite

from channel_sdk import WebhookRequest, WebhookResponse, hookimpl
from channel_sdk.testing import BrokenPromise

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class CapitalizingDriver(PagerWebhookDriver):
    signature_header = "X-Signature"

    async def push(self, events):
        body = json.dumps(events).encode()
        signature = hmac.new(TOKEN.encode(), body, hashlib.sha256).hexdigest()
        await self.deliver(WebhookRequest("POST", {"X-Signature": signature}, body))


def suite_for(plugin):
    members = {"plugin": plugin.module(), "open_driver": lambda _: open_driver(CapitalizingDriver)}
    return type("Suite", (WebhookSuite,), members)()


async def test_a_driver_may_spell_headers_as_its_platform_does():
    suite = suite_for(WebhookPager)
    await suite.test_unsigned_webhook_is_refused()
    async with suite.running() as bench:
        await bench.say("hello")
    assert [message.content for message in bench.emitted] == ["hello"]


@pytest.mark.parametrize("check", ["test_dm_arrives", "test_inbound_file_is_fetched_whole"])
async def test_a_channel_that_reads_a_capitalized_header_fails_at_once_as_it_would_in_a_router(check):
    class Capitalizing(WebhookPager):
        @hookimpl
        async def handle_webhook(self, request, emit):
            if "X-Signature" not in request.headers:
                return WebhookResponse(401)
            return await super().handle_webhook(request, emit)

    with pytest.raises(BrokenPromise, match=r"Found: `handle_webhook` answered .* with 401.*lower case"):
        await getattr(suite_for(Capitalizing), check)()


def test_a_traceback_has_the_check_and_the_plugin_but_not_the_kits_plumbing(tmp_path):
    (tmp_path / "test_crash.py").write_text(
        "import kit_plugins\n"
        "class Crashing(kit_plugins.SocketPager):\n"
        "    def escape(self, text):\n"
        "        raise KeyError('slip')\n"
        "class TestIt(kit_plugins.SocketSuite):\n"
        "    plugin = Crashing.module()\n"
    )
    environment = {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = ["-p", "anyio", "-p", "timeout", "--tb=short", "-rs", "-k", "html or unsigned"]
    output = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    ).stdout
    assert "Found: KeyError: 'slip'" in output
    files = re.findall(r"(\w+\.py):\d+: in ", output)
    assert files == ["_sending.py", "kit_plugins.py", "kit_plugins.py", "test_crash.py"]
    assert re.search(r"SKIPPED .*_channel_base.py:\d+: the plugin has no `handle_webhook`", output)
