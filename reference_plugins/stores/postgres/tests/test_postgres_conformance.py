import pytest
from postgres_server import pgbouncer

from channel_sdk.testing.store import StoreConformance


class TestPostgres(StoreConformance):
    plugin = "postgres"
    max_records = 100

    @pytest.fixture(autouse=True)
    def _empty_database(self, server, sql):
        self.settings = {"url": server.url(), "max_records": self.max_records}


class TestBehindPgBouncer(TestPostgres):
    """Two sessions, where each store opens up to four connections."""

    @pytest.fixture(autouse=True)
    def _empty_database(self, server, sql):
        with pgbouncer(server, size=2) as port:
            self.settings = {"url": server.url(port=port), "max_records": self.max_records}
            yield
