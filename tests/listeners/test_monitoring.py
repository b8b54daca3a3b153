"""Health checks and metrics."""

import anyio
import pytest
from listener_rig import Site, until
from prometheus_client.parser import text_string_to_metric_families

from channel_sdk import Allow, FatalError, PermanentError, Stop, hookimpl
from router_core import Options, TriggerConfig
from router_core.testing import FakeChannel

pytestmark = pytest.mark.anyio


class Picky:
    """A layer whose reasons and errors quote the message."""

    @hookimpl
    async def review(self, message):
        if "raise" in message.content:
            raise ValueError(message.content)
        return Stop(message.content) if "stop" in message.content else Allow(warnings=[message.content])


class Flaky(FakeChannel):
    def __init__(self, *errors):
        super().__init__()
        self.errors = list(errors)

    @hookimpl
    async def start(self):
        if self.errors:
            raise self.errors.pop()


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [each for family in text_string_to_metric_families(text) for each in family.samples]

    def __call__(self, name, **labels):
        name = f"channel_router_{name}"
        [value] = [s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items()]
        return value


async def scrape(site):
    answer = await site.monitor.get("/metrics")
    assert answer.status == 200
    assert answer.headers.get_content_type() == "text/plain"
    return Scrape(answer.text)


async def health(site):
    return [(await site.monitor.get(path)).status for path in ("/healthz", "/readyz")]


def with_picky_layer(site):
    site.router.add_layer("picky", Picky())
    site.router.set_prompt_guardian("picky")
    return site


async def test_outcomes_stages_turns_and_sends_are_counted():
    site = with_picky_layer(Site(output_filter="redact"))
    async with site.monitored(), site.serving():
        for content in ("one", "two", "stop"):
            await site.webhooks.post(content)
            await site.chat.settle()
        metric = await scrape(site)
    assert metric("messages_total", channel="test", outcome="triggered", layer="") == 2
    assert metric("messages_total", channel="test", outcome="deflected", layer="picky") == 1
    assert metric("stage_seconds_count", stage="prompt_guardian", layer="picky", result="allowed") == 2
    assert metric("stage_seconds_count", stage="prompt_guardian", layer="picky", result="stopped") == 1
    assert metric("stage_seconds_count", stage="output_filter", layer="redact") == 2
    assert metric("stage_seconds_sum", layer="picky", result="allowed") > 0
    for name, result in (("turn", "replied"), ("send", "sent")):
        assert metric(f"{name}_seconds_count", channel="test", result=result) == 2
        assert metric(f"{name}_seconds_sum", channel="test", result=result) > 0


async def test_no_label_holds_a_sender_a_chat_or_text():
    site = with_picky_layer(Site(RuntimeError("PRIVATE")))
    channel = site.chat.add_channel("team")
    channel.failures.extend([None, PermanentError("PRIVATE")])
    site.router.set_trigger_config("team", TriggerConfig(allow_from=["PRIVATE"]))
    fields = dict.fromkeys(("chat_id", "sender_id", "sender_name", "chat_name", "thread_id"), "PRIVATE")
    async with site.monitored(), site.serving():
        for content in ("PRIVATE fails", "PRIVATE bounces", "PRIVATE stop", "PRIVATE raise"):
            await site.chat.say(content, channel_id="team", **fields)
        await site.chat.say("PRIVATE", channel_id="team", sender_id="PRIVATE stranger")
        await site.webhooks.post(path="/webhooks/PRIVATE")
        metric = await scrape(site)
    for outcome in ("deflected", "layer_failed", "not_allowed"):
        assert metric("messages_total", outcome=outcome) == 1
    assert metric("turn_seconds_count", result="failed") == 1
    assert metric("send_seconds_count", result="failed") == 1
    assert metric("queue_depth", channel="team", queue="failed") == 1
    assert "PRIVATE" not in metric.text
    names = {name for sample in metric.samples for name in sample.labels}
    assert names == {"channel", "outcome", "layer", "stage", "result", "queue", "direction", "le"}


async def test_queues_show_their_depth_and_age():
    async def hang(_turn):
        await anyio.sleep_forever()

    site = Site(hang, options=Options(drain_seconds=0))
    async with site.monitored(), site.serving():
        assert (await scrape(site))("queue_age_seconds") == 0
        await site.webhooks.post()
        await until(lambda: site.chat.agent.turns)
        site.chat.clock.advance(42)
        metric = await scrape(site)
    assert [metric("queue_depth", queue=queue) for queue in ("messages", "turns", "sends")] == [0, 1, 0]
    assert metric("queue_age_seconds", channel="test") == 42


async def test_a_channel_that_is_down_shows_in_the_metrics_and_not_in_readiness():
    site = Site()
    site.chat.add_channel("shaky", Flaky(OSError("no route")))
    site.chat.add_channel("broken", Flaky(FatalError("wrong token")))
    async with site.monitored(), site.router:
        site.chat.clock.advance(await site.chat.clock.next_sleep())
        await until(lambda: [channel.state for channel in site.router.status()] == ["up", "up", "failed"])
        metric = await scrape(site)
        assert await health(site) == [200, 200]
    assert [metric("channel_up", channel=name) for name in ("test", "shaky", "broken")] == [1, 1, 0]
    assert [metric("channel_restarts_total", channel=name) for name in ("test", "shaky")] == [0, 1]


async def test_it_is_alive_but_not_ready_while_it_starts_and_stops():
    site, seen = Site(), []

    class Observer:
        @hookimpl
        async def start(self):
            seen.append(await health(site))

        @hookimpl
        async def respond(self):
            await until(lambda: not site.router.is_ready)
            seen.append(await health(site))

    site.router.set_agent(Observer())
    async with site.monitored(), site.serving():
        seen.append(await health(site))
        await site.webhooks.post()
    assert seen == [[200, 503], [200, 200], [200, 503]]


async def test_readiness_follows_the_store():
    site = Site()
    async with site.monitored(), site.serving():
        site.store.is_failing = True
        await site.webhooks.post()
        assert await health(site) == [200, 503]
        site.store.is_failing = False
        await until(lambda: site.router.is_ready)
        assert await health(site) == [200, 200]


async def test_a_store_that_hangs_is_not_ready_within_seconds(caplog):
    site = Site()
    async with site.monitored(), site.serving():
        site.store.is_stalled = True
        with anyio.fail_after(10):
            await until(lambda: "has had no answer" in caplog.text)
        assert await health(site) == [200, 503]
        site.store.is_stalled = False
        await until(lambda: site.router.is_ready)
        assert await health(site) == [200, 200]


async def test_the_monitoring_port_takes_no_webhook():
    site = Site()
    async with site.monitored(), site.router:
        assert await site.monitor.post() == 404


async def test_the_events_that_an_observer_misses_are_counted():
    class Failing:
        @hookimpl
        async def on_event(self):
            raise OSError("away")

    site = Site()
    site.router.add_observer("audit", Failing())
    async with site.monitored(), site.serving():
        await site.webhooks.post("hello")
        await until(lambda: site.router.missed_events == {"audit": 3})
        assert (await scrape(site))("missed_events_total", observer="audit") == 3
