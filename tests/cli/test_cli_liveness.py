"""`status` beside a real router that cannot write, is frozen, or was killed."""

import resource
import signal
import subprocess

import pytest
from cli_rig import COMMAND, PATIENCE, environment, eventually

CANNOT_WRITE = "a router runs and cannot write its store"


@pytest.fixture
def service(cli, site, start):
    service = start()
    service.logged("running")
    assert cli("status", site.config).status == 0
    return service


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process")
def test_a_full_disk_shows_from_the_first_moment_until_there_is_room(cli, site, service):
    room = resource.getrlimit(resource.RLIMIT_FSIZE)
    full = 1_000, room[1]
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, full)
    result = cli("status", site.config, "--json")
    assert (result.status, result.json[0]["state"]) == (1, "unknown")
    assert CANNOT_WRITE in result.json[0]["store_error"]

    ended = subprocess.run(
        [COMMAND, "status", site.config],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, full),  # it shares the disk
        env=environment(),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert ended.returncode == 1
    assert CANNOT_WRITE in ended.stdout

    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, room)
    eventually(lambda: cli("status", site.config).status == 0)


def test_a_frozen_router_is_not_up(cli, site, service):
    service.process.send_signal(signal.SIGSTOP)
    result = cli("status", site.config)
    assert result.status == 1
    assert "frozen" in result.out


def test_a_killed_router_is_down_at_once(cli, site, service):
    service.process.kill()
    service.process.wait()
    result = cli("status", site.config, "--json")
    assert (result.status, result.json[0]["state"]) == (1, "down")
    assert result.json[0]["last_error"] == "no router is serving it"
