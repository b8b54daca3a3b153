"""The test server offers no TLS, and the store must not take that for leave to send in the clear."""

import pytest
from postgres_server import PASSWORD

from channel_sdk import TemporaryError

pytestmark = pytest.mark.anyio


@pytest.fixture
def far_url(server, monkeypatch):
    """`127.1` reaches the test server, but only a look-up could tell it from another machine."""
    monkeypatch.delenv("PGSSLMODE", raising=False)
    return server.url().replace("127.0.0.1", "127.1")


async def test_another_machine_without_tls_is_refused(start_node, far_url):
    with pytest.raises(TemporaryError, match=r"does not support SSL.*add \?sslmode=disable") as refusal:
        await start_node(far_url)
    assert PASSWORD not in str(refusal.value)


@pytest.mark.parametrize("where", ["url", "environment"])
async def test_the_operators_choice_holds(start_node, sql, far_url, monkeypatch, where):
    if where == "environment":
        monkeypatch.setenv("PGSSLMODE", "disable")
    await start_node(far_url + ("?sslmode=disable" if where == "url" else ""))
    assert sql("SELECT count(*) FROM channel_router.jobs") == [(0,)]
