import functools
import threading

import pytest

from channel_sdk import hookimpl
from channel_sdk.testing import AgentConformance, FakeTurn, make_message


async def shout(turn):
    return turn.prompt.upper()


async def with_host(host, ending="!", /, *, turn):
    return f"{host.id} {turn.prompt}{ending}"


async def greet(greeting, turn):
    return f"{greeting} {turn.prompt}"


class Counter:
    def __init__(self, host):
        self.storage = host.storage

    async def start(self):
        await self.storage.set("running", True)

    async def respond(self, turn):
        return str(await self.storage.update(turn.session_id, lambda count: (count or 0) + 1))

    @hookimpl
    async def forget_session(self, session_id):
        await self.storage.delete(session_id)

    async def list_tools(self):
        return {"count": "edit"}

    async def stop(self, host):
        await host.storage.delete("running")


class Forgetful:
    async def respond(self, turn):
        return None

    @hookimpl(specname="forget_senders")
    async def erase(self, sender_ids, channel_id):
        return channel_id, sender_ids

    def forget(self, chat_id):
        return chat_id, threading.current_thread()


class Obliging:
    start = "not a method"
    forget = None

    @staticmethod
    @hookimpl
    async def respond(turn):
        return "static"

    @property
    def connection(self):
        raise RuntimeError("not started")

    @hookimpl(optionalhook=True)
    async def of_a_later_version(self):
        pass

    def __getattr__(self, name):
        return shout


hello, obliging = functools.partial(greet, "hello"), Obliging()


def turn_of(text):
    return FakeTurn(text, make_message(text), session_id="session")


class TestFunction(AgentConformance):
    plugin = "python"
    settings = {"target": f"{__name__}:shout"}  # noqa: RUF012


class TestClass(AgentConformance):
    plugin = "python"
    settings = {"target": f"{__name__}:Counter"}  # noqa: RUF012

    def agent(self, name):
        return self.create({"target": f"{__name__}:{name}"})

    @pytest.mark.parametrize(
        ("name", "reply"),
        [
            ("shout", "HI"),
            ("with_host", "{id} hi!"),
            ("hello", "hello hi"),
            ("obliging", "static"),
            ("Obliging.respond", "static"),
            ("Counter", "1"),
        ],
    )
    async def test_each_form_answers(self, name, reply):
        agent = self.agent(name)
        assert await agent.call("respond", turn=turn_of("hi")) == reply.format(id=agent.host.id)

    @pytest.mark.parametrize(
        ("name", "hooks"),
        [
            ("shout", set()),
            ("obliging", set()),
            ("Counter", {"start", "stop", "forget_session", "list_tools"}),
            ("Forgetful", {"forget_senders", "forget"}),
        ],
    )
    async def test_it_has_only_the_hooks_of_its_target(self, name, hooks):
        assert set(self.agent(name).hooks.bound) == {"respond", *hooks}

    async def test_the_hooks_reach_one_object(self):
        async with self.running() as agent:
            await agent.call("respond", turn=turn_of("hi"))
            assert await agent.host.storage.items() == {"running": True, "session": 1}
            await agent.call("forget_session", session_id="session")
        assert await agent.host.storage.items() == {}

    async def test_arguments_go_by_name(self):
        given = await self.agent("Forgetful").call("forget_senders", channel_id="team", sender_ids={"mara"})
        assert given == ("team", {"mara"})

    async def test_a_plain_hook_runs_in_a_thread(self):
        chat, thread = await self.agent("Forgetful").call(
            "forget", channel_id="a", sender_id=None, chat_id="b"
        )
        assert chat == "b"
        assert thread is not threading.current_thread()
