"""A channel is renamed while turns wait and a sender is blocked."""

import logging
import shlex
import shutil
import signal
from pathlib import Path

import anyio
import pytest
from cli_rig import eventually

from channel_sdk import Allow, hookimpl
from router_core import Router
from router_core.testing import FakeChannel

STORED = "6 waiting turns, 1 role (1 blocked)"
WARNING = f"channel 'team' is not configured, but the store has {STORED} for it"


def configure(site, name, **tables):
    channel = {"use": "spool", "folder": ".", "trigger": {"allow_from": ["*"]}}
    agents = {"main": {"use": "patient", "folder": "."}}
    site.configure(channels={name: channel}, agents=agents, router={"drain_seconds": 0}, **tables)


@pytest.fixture
def service(cli, site, start):
    """It serves `team`, and the file has renamed that."""
    configure(site, "team")
    assert cli("users", site.config, "set", "team", "eve", "blocked").status == 0
    for number in range(6):
        site.say(f"question {number}", f"asker{number}", chat_id=f"dm{number}")
    service = start()
    service.logged("triggered", times=6)
    configure(site, "crew")
    return service


@pytest.fixture
def renamed(site, service):
    service.stop()
    (site.folder / "in.jsonl").unlink()


@pytest.mark.usefixtures("renamed")
def test_start_up_status_and_check_name_them_and_the_command_that_they_give_drops_them(cli, site, start):
    assert WARNING in cli("check", site.config).out
    (service := start()).logged(WARNING)
    status = cli("status", site.config)
    assert (status.status, WARNING in status.out) == (0, True)
    as_json = cli("status", site.config, "--json")
    assert ([one["id"] for one in as_json.json], WARNING in as_json.err) == (["crew"], True)
    assert STORED in cli("leftovers", site.config).out

    assert cli("users", site.config, "set", "crew", "eve", "blocked").status == 0
    command = shlex.split(status.out.rpartition("run: channel-router ")[2])
    assert cli(*command).out == f"Dropped {STORED} of 'team'.\n"
    assert cli("leftovers", site.config, "--json").json == []
    assert [role["channel"] for role in cli("users", site.config, "--json").json] == ["crew"]
    service.stop()
    configure(site, "team")
    assert cli("leftovers", site.config, "--json").json == [
        {"channel": "crew", "stored": ["1 role (1 blocked)"]}
    ]


@pytest.mark.usefixtures("renamed")
def test_the_old_name_gets_them_back(site, start):
    configure(site, "team")
    (site.folder / "go").touch()
    service = start()
    eventually(lambda: len(site.sent) == 6)
    assert "not configured" not in service.log


def test_the_reports_of_a_killed_router_hide_nothing(site, cli, service, start):
    assert cli("status", site.config, "--json").json[1]["state"] == "up"
    service.process.kill()
    service.process.wait()
    assert WARNING in cli("status", site.config).out
    start().logged(WARNING)


def test_a_channel_that_is_configured_or_served_cannot_be_dropped(cli, site, service):
    assert "only one that is not configured" in cli("leftovers", site.config, "drop", "crew").error
    assert "still serves it" in cli("leftovers", site.config, "drop", "team").error
    assert "drop CHANNEL" in cli("leftovers", site.config, "drop").error
    service.process.send_signal(signal.SIGSTOP)
    assert "frozen" in cli("leftovers", site.config, "drop", "team").error
    service.process.kill()
    service.process.wait()
    assert "did you mean 'team'?" in cli("leftovers", site.config, "drop", "tem").error
    assert STORED in cli("leftovers", site.config).out


@pytest.mark.usefixtures("renamed")
def test_the_library_names_them_though_a_layer_fails(site, caplog, monkeypatch):
    class Broken:
        @hookimpl
        async def check_rate(self):
            return Allow()

        @hookimpl
        async def describe_stored_channels(self):
            raise RuntimeError("no idea")

    async def serve():
        router = Router({"use": "sqlite", "path": str(site.folder / "router.db")})
        router.add_channel("crew", FakeChannel())
        router.set_agent("echo")
        router.set_rate_limiter(Broken())
        router.set_user_permissions("roles")
        async with router:
            assert router.is_ready

    logger = logging.getLogger("router_core")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    anyio.run(serve)
    assert WARNING in caplog.text
    assert "layer 'Broken' cannot say what it has stored: RuntimeError: no idea" in caplog.text


@pytest.mark.usefixtures("renamed")
def test_a_layer_that_cannot_be_set_up_is_left_out(cli, site):
    configure(site, "crew", layers={"guardian": {"threshold": "${NOT_SET_ANYWHERE}"}})
    assert WARNING in cli("status", site.config).out
    result = cli("leftovers", site.config)
    assert STORED in result.out
    assert "layer 'guardian' is skipped" in result.err


def test_check_neither_creates_nor_migrates_a_store(cli, site):
    assert cli("check", site.config).status == 0
    assert list(site.folder.iterdir()) == [site.config]
    released = Path(__file__).parents[1] / "stores/format_1_unfinished.sqlite"
    store = shutil.copyfile(released, site.folder / "router.db")
    assert cli("check", site.config).status == 0
    assert store.read_bytes() == released.read_bytes()
    assert set(site.folder.iterdir()) == {site.config, store}
