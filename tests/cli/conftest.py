import io
import logging
import sys
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from cli_rig import PLUGINS, Result, Service, Site

from channel_router.cli import main
from router_core import Router


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run the command in this process, and afterwards undo what it did to logging."""
    monkeypatch.syspath_prepend(PLUGINS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setattr(logging.root, "handlers", [])
    levels = {logger: logger.level for logger in (logging.root, logging.getLogger("router_core"))}

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        return Result(main(list(map(str, arguments))), *capsys.readouterr())

    yield run
    logging.captureWarnings(False)
    for logger, level in levels.items():
        logger.setLevel(level)


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    return Site(tmp_path / "site")


@pytest.fixture
def serving(site, cli):
    """Serve the site from another thread, beside which the subcommands work."""

    @contextmanager
    def serve():
        with start_blocking_portal() as portal:
            router = portal.call(Router.from_config, site.config)
            with portal.wrap_async_context_manager(router):
                yield

    return serve


@pytest.fixture
def start(site):
    services = []

    def start(*options, **variables):
        services.append(Service(site, *options, **variables))
        return services[-1]

    yield start
    for service in services:
        service.process.kill()
        service.process.wait()
        service.process.stdout.close()
