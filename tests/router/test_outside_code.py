"""A program written against the fixed names alone, in their shortest spelling, with no test kit."""

import importlib

import anyio
import pytest

from channel_sdk import Attachment, AttachmentsUnsupported, Stop, hookimpl
from router_core import Router, TriggerConfig

pytestmark = pytest.mark.anyio

PLUGIN = """
import anyio, attrs
from channel_sdk import ChannelManifest, InboundMessage, hookimpl

pages, sent = [], []

@attrs.frozen
class Config:
    url: str

@hookimpl
def manifest():
    return ChannelManifest(api_version=1, config_type=Config, max_message_length=500, length_unit="utf8")

@hookimpl
def create(config):
    return Beeper(config)

@attrs.define
class Beeper:
    config: Config

    @hookimpl
    async def run(self, emit):
        for n, text in enumerate(pages):
            await emit(InboundMessage(id=str(n), chat_id="#ops", is_group=True, sender_id="u", content=text))

    @hookimpl
    async def send_message(self, chat_id, text):
        sent.append(text)
"""

CONFIG = """
[store]
use = "sqlite"
path = "router.db"

[agents.main]
use = "echo"
timeout = 30
max_concurrent = 2

[channels.team]
use = "beeper"
url = "${BEEPER_URL}"
trigger = { mode = "mention", allow_from = ["u"] }
reply = { max_message_length = 300 }
security = { rate_limiter = [] }

[security]
prompt_guardian = ["acme"]

[layers.acme]
use = "guardian"
enforce = true
timeout = 5
"""


@pytest.fixture
def beeper(tmp_path, monkeypatch):
    (tmp_path / "outside_beeper.py").write_text(PLUGIN)
    (info := tmp_path / "beeper-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: beeper\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[channel_sdk.channels]\nbeeper = outside_beeper\n")
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.reload(importlib.import_module("outside_beeper"))


class Guard:
    @hookimpl
    async def review(self, message):
        return Stop("always", reply="No.")


async def test_a_router_built_in_code(beeper):
    beeper.pages.append("@Clawia hi")
    router, decided = Router(), anyio.Event()
    router.add_channel("team", "beeper", {"url": "unused"})
    router.set_agent("echo")
    router.set_prompt_guardian(Guard())
    router.set_trigger_config("team", TriggerConfig(mode="mention"))
    router.subscribe(lambda _: decided.set())
    async with router:
        await decided.wait()
        await router.send_response("team", "#ops", "한" * 300)
        with pytest.raises(AttachmentsUnsupported, match="team"):
            await router.send_attachment("team", "#ops", Attachment("a.txt", "text/plain", b"a"))
    assert beeper.sent == ["No.", "한" * 166, "한" * 134]


async def test_a_router_built_from_a_file(beeper, tmp_path, monkeypatch):
    beeper.pages += ["idle talk", "@Clawia " + "한" * 150]
    monkeypatch.setenv("BEEPER_URL", "unused")
    (path := tmp_path / "router.toml").write_text(CONFIG)
    router, triggered = Router.from_config(str(path)), anyio.Event()
    router.subscribe(lambda decision: decision.outcome == "buffered" or triggered.set())
    async with router:
        await triggered.wait()
    assert beeper.sent == ["@Clawia", "한" * 100, "한" * 50]
    assert (tmp_path / "router.db").exists()
