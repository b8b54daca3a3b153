"""The WebSocket's sessions, heartbeat and close codes."""

import logging

import anyio
import pytest
from fake_qqbot import BOT, IN_GUILD
from qqbot_driver import open_bench

from channel_sdk import Backoff, FatalError
from channel_sdk.testing import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def bench():
    async with open_bench() as bench:
        yield bench


@pytest.fixture
def fake(bench):
    return bench.driver.fake


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(Backoff, "next_delay", lambda _: 0.05)


async def logins(fake, count):
    await eventually(lambda: len(fake.gateway.logins) >= count, "a login")
    return fake.gateway.logins[:count]


async def test_a_message_and_its_sequence_number_are_one_commit(bench):
    async with bench.serving():
        await bench.hear()
        await eventually(lambda: len(bench.commits) == 2, "the commits of READY and of the message")
    ready, said = bench.commits
    [(key, session)] = ready.values.items()
    assert (len(said.messages), said.values) == (1, {key: session | {"seq": session["seq"] + 1}})


async def test_what_is_said_during_a_dropped_link_or_a_restart_arrives_once(bench, fake):
    async with bench.serving():
        await bench.say("first")
        await bench.arrival("first")
        await fake.drop_links()
        await bench.say("second")
        await bench.arrival("second")
        await logins(fake, 2)
        # Its position is stored before the next message is taken, which may itself come again.
        await bench.say("marker")
        await bench.arrival("marker")
    await bench.say("third")
    async with bench.serving():
        await bench.arrival("third")
    assert [m.content for m in bench.emitted if m.content != "marker"] == ["first", "second", "third"]
    assert fake.gateway.logins == ["identify", "resume", "resume"]


@pytest.mark.parametrize(("code", "login"), [(4009, "resume"), (4006, "identify"), (4913, "identify")])
async def test_close_code_decides_between_resume_and_identify(bench, fake, code, login):
    async with bench.serving():
        await bench.hear()
        await fake.links[0].close(code=code)
        assert await logins(fake, 2) == ["identify", login]
        await bench.hear()


async def test_request_to_reconnect_is_followed_with_a_new_token_if_the_old_is_refused(bench, fake):
    async with bench.serving():
        await bench.hear()
        fake.token = None
        await fake.links[0].send_json({"op": 7})
        assert await logins(fake, 2) == ["identify", "resume"]
    assert fake.token_requests == 2


async def test_forgotten_session_is_replaced_with_a_warning(bench, fake, caplog):
    async with bench.serving():
        await bench.hear()
    fake.gateway.sessions.clear()
    async with bench.serving():
        await bench.hear()
    assert fake.gateway.logins == ["identify", "identify"]
    assert "what was said meanwhile is missed" in caplog.text


async def test_changed_intents_take_effect(bench, fake):
    fake.gateway.granted |= 1 << 9
    async with bench.serving():
        await bench.hear()
    async with bench.serving(intents=["guild_messages"]):
        await bench.driver.push("MESSAGE_CREATE", bench.driver.message(IN_GUILD, "idle talk"))
        assert not (await bench.arrival("idle talk")).mentions_bot


async def test_echo_is_not_emitted_and_moves_the_cursor_and_can_be_quoted(bench, fake):
    fake.gateway.granted |= 1 << 9
    async with bench.serving(intents=["guild_messages"]):
        await bench.driver.push("MESSAGE_CREATE", echo := bench.driver.message(IN_GUILD, "mine", author=BOT))
        await eventually(lambda: len(bench.commits) == 2, "the commits of READY and of the echo")
        assert [session["seq"] for session in bench.commits[1].values.values()] == [2]
        reply = bench.driver.message(IN_GUILD, "why?", message_reference={"message_id": echo["id"]})
        await bench.driver.push("MESSAGE_CREATE", reply)
        message = await bench.arrival("why?")
        assert (bench.emitted, message.mentions_bot) == ([message], True)
        assert (await bench.fetch(message, echo["id"])).content == "mine"


@pytest.mark.parametrize(
    ("answer", "words", "seconds"),
    [((400, {"code": 100017}), "too many calls", 60), ((200, {}), "has no `url`", None)],
)
async def test_gateways_address_that_is_withheld_is_asked_for_later(bench, fake, answer, words, seconds):
    fake.refusals["gateway"].append(answer)
    with pytest.raises(AssertionError, match=f"TemporaryError.*{words}") as raised:
        async with bench.serving():
            pass
    assert raised.value.__cause__.retry_after == seconds


async def test_intent_that_is_not_granted_is_fatal(bench):
    with pytest.raises(FatalError, match="4014: the bot has not been granted all of `intents`"):
        async with bench.serving(intents=["guild_messages"]):
            pass


@pytest.mark.parametrize(("code", "words"), [(4914, "not published"), (4915, "banned")])
async def test_delisted_or_banned_bot_stops(bench, fake, code, words):
    async def be_closed():
        async with bench.serving():
            await fake.links[0].close(code=code)
            await anyio.sleep(bench.patience)

    with pytest.raises(FatalError, match=words):
        await be_closed()


async def test_throttled_link_waits_a_minute(bench, fake, caplog):
    caplog.set_level(logging.INFO)
    async with bench.serving():
        await fake.links[0].close(code=4008)
        await eventually(lambda: "tried again in 60.0 s" in caplog.text, "the wait")


async def test_heartbeat_goes_on_while_emit_waits_and_names_only_what_is_stored(bench, fake):
    fake.gateway.heartbeat_interval = 200
    async with bench.serving():
        bench.store = anyio.sleep_forever
        await bench.hear()
        fake.gateway.heartbeats.clear()
        await eventually(lambda: len(fake.gateway.heartbeats) > 3, "heartbeats")
    [session] = fake.gateway.sessions.values()
    [waiting] = (event["s"] for event in session.events if event["t"] == "C2C_MESSAGE_CREATE")
    assert fake.gateway.heartbeats[-1] == waiting - 1


async def test_silent_link_is_replaced(bench, fake):
    fake.gateway.heartbeat_interval, fake.gateway.answers_heartbeats = 200, False
    async with bench.serving():
        fake.gateway.heartbeat_interval = 45_000
        await logins(fake, 2)
        await bench.hear()


async def test_unreadable_frames_are_skipped(bench, fake):
    async with bench.serving():
        for frame in (
            "{",
            "[1]",
            "null",
            '{"op": 99}',
            '{"op": 0, "t": []}',
            '{"op": 0, "t": "AT_MESSAGE_CREATE"}',
        ):
            await fake.links[0].send_str(frame)
        await bench.hear()
    assert (fake.gateway.logins, len(bench.emitted)) == (["identify"], 1)


async def test_no_part_of_the_token_is_logged(bench, fake, caplog):
    caplog.set_level(logging.DEBUG)
    async with bench.serving():
        await bench.converse()
    assert not any(fake.token[start : start + 10] in caplog.text for start in range(len(fake.token) - 9))


async def test_no_webhook_is_taken(bench):
    async with bench.serving():
        assert "handle_webhook" not in bench.instance.hooks


async def test_gateway_that_keeps_failing_is_reported_to_the_router(bench, fake):
    fake.gateway.heartbeat_interval = None
    with pytest.raises(AssertionError, match="TemporaryError: QQ's WebSocket keeps failing"):
        async with bench.serving():
            pass
