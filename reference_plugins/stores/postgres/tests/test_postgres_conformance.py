import pytest

from channel_sdk.testing.store import StoreConformance


class TestPostgres(StoreConformance):
    plugin = "postgres"
    max_records = 100

    @pytest.fixture(autouse=True)
    def _empty_database(self, server, sql):
        self.settings = {"url": server.url(), "max_records": self.max_records}
