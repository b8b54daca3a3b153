"""Settings, and the standard variables."""

import pytest
from fake_otlp_receiver import FakeReceiver
from otel_rig import tell, tracing

from channel_router_otel import Config, find_endpoint
from channel_sdk import FatalError, Secret
from channel_sdk.testing import FakeHost, make_events

pytestmark = pytest.mark.anyio
BASE, TRACES = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"


@pytest.mark.parametrize(
    ("setting", "variables", "path"),
    [
        ("/", {}, "/v1/traces"),
        ("/own", {BASE: "/base", TRACES: "/traces"}, "/own"),
        (None, {BASE: "/base", TRACES: "/traces"}, "/traces"),
        (None, {BASE: "/base/"}, "/base/v1/traces"),
    ],
)
async def test_the_endpoint_is_the_setting_or_a_variable(monkeypatch, setting, variables, path):
    async with FakeReceiver(path) as receiver:
        for name, value in variables.items():
            monkeypatch.setenv(name, receiver.url + value)
        async with tracing(setting and receiver.url + setting) as observer:
            await tell(observer, *make_events())
    assert len(receiver.spans) == 5


def test_the_default_endpoint_is_the_protocols():
    assert find_endpoint(Config(), {}) == "http://localhost:4318/v1/traces"


@pytest.mark.parametrize("variable", [BASE, TRACES])
def test_a_variable_cannot_name_an_unencrypted_address_unless_that_is_allowed(variable):
    environment = {variable: "http://traces.example.org"}
    with pytest.raises(FatalError, match=f"^{variable}: endpoint must be encrypted.*allow_unencrypted"):
        find_endpoint(Config(), environment)
    assert find_endpoint(Config(allow_unencrypted=True), environment).startswith(environment[variable])


async def test_headers_of_both_sources_are_sent_and_are_secrets(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20first-token, x-key=overruled")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    async with tracing(
        receiver.url, host := FakeHost(), headers={"X-Key": Secret("second-token")}
    ) as observer:
        await tell(observer, *make_events())
    headers = receiver.requests[0].headers
    assert (headers["Authorization"], headers["X-Key"]) == ("Basic first-token", "second-token")
    assert (headers["Content-Encoding"], len(receiver.spans)) == ("gzip", 5)
    assert host.redact("first-token second-token") == "[redacted] [redacted]"


@pytest.mark.parametrize(
    "headers", ["key: the-token", "key=the-token;", "key=the-token%0Amore", "a=b,the-token"]
)
async def test_a_malformed_variable_is_refused_without_being_shown(receiver, monkeypatch, caplog, headers):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", headers)
    with pytest.raises(FatalError, match="OTEL_EXPORTER_OTLP_TRACES_HEADERS must be") as refusal:
        async with tracing(receiver.url):
            pass
    assert "the-token" not in f"{refusal.value} {caplog.text}"


@pytest.mark.parametrize(
    "settings",
    [{"headers": {"key": Secret("token\n")}}, {"headers": {"a key": Secret("token")}}, {"sample_ratio": 1.5}],
)
def test_a_wrong_setting_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Config(**settings)


@pytest.mark.parametrize(
    ("setting", "variable", "name"), [(None, "", "channel-router"), (None, "b", "b"), ("a", "b", "a")]
)
async def test_the_service_has_a_name(receiver, monkeypatch, setting, variable, name):
    monkeypatch.setenv("OTEL_SERVICE_NAME", variable)
    async with tracing(receiver.url, service_name=setting) as observer:
        await tell(observer, *make_events())
    assert {span.resource["service.name"] for span in receiver.spans} == {name}


async def test_the_standard_switch_turns_it_off(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    async with tracing(receiver.url) as observer:
        await tell(observer, *make_events())
    assert receiver.requests == []
