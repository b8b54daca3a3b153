"""The real command, a real MCP server and a real IRC server. The fake model calls what it is told to."""

import json
import re
from contextlib import asynccontextmanager

import irc_driver
import pytest
import tomli_w
from fake_chat_endpoint import FakeEndpoint
from irc_server import Client
from mcp_journal import Journal, is_running
from served import PATIENCE, Served, listening

from channel_sdk.testing import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

APPROVALS = "#approvals"
RULES = [
    {"tool": "notes.read", "action": "allow"},
    {"tool": "notes.delete", "action": "deny"},
    {"tool": "notes.write", "action": "ask", "approver": "admin"},
    {"tool": "notes.wait", "action": "always"},
    {"tool": "notes.deploy", "action": "always"},
]


class ObedientModel(FakeEndpoint):
    """To `call TOOL JSON` it makes that call, and then it repeats the result."""

    def __init__(self):
        super().__init__()
        self.rule = self._obey

    def _obey(self, body):
        last = body["messages"][-1]
        if last["role"] == "tool":
            return self.says(f"Result: {last['content']}")
        if orders := re.findall(r"call (\w+) (\{.*?\})", last["content"]):
            return self.calls((f"notes__{orders[-1][0]}", orders[-1][1]))
        return self.says("Nothing to call.")

    def agent(self, **servers):
        url = f"{self.url}/v1"
        return {"use": "openai", "base_url": url, "model": "small", "api_key": self.key, "mcp": servers}


@pytest.fixture(scope="module")
def people():
    with irc_driver.populated() as people, Client(people.server, "root") as admin:
        admin.register()
        for client in (admin, people.mara):
            client.ask(f"JOIN {APPROVALS}")
        yield people, admin


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path)


@pytest.fixture
async def model():
    async with ObedientModel() as model:
        yield model


def with_layers(router, layers):
    with router.config.open("a") as config:
        config.write(tomli_w.dumps({"layers": layers}))
    return router


@asynccontextmanager
async def running(people, model, journal):
    async with irc_driver.open_driver(people) as irc:
        rooms = [irc.room, APPROVALS]
        team = {"use": "irc", **irc.settings, "rooms": rooms}
        team["trigger"] = {"mode": "mention", "allow_chats": rooms}
        agent = model.agent(notes={"command": journal.command("mcp_notes_server.py")})
        layers = {
            "tool-rules": {"rules": RULES},
            "confirm": {"ask_in": {"team": APPROVALS}},
            "roles": {"admins": {"team": ["account:root"]}},
        }
        router = with_layers(Served(journal.path.parent, {"team": team}, agent), layers)
        try:
            await router.start()
            await listening(router, "team", irc)
            yield router, irc
        finally:
            await router.close()


async def order(irc, tool, **arguments):
    await irc.say(f"call {tool} {json.dumps(arguments)}", place="group", mention=True)


async def hears(irc, words):
    await irc.wait_for(irc.room, lambda seen: any(words in message.text for message in seen), PATIENCE)


async def test_a_read_runs_a_write_waits_for_an_admin_and_a_denied_tool_is_never_called(
    people, model, journal
):
    people, admin = people
    since = len(admin.lines)

    def asked():
        return "\n".join(text for nick, text in admin.heard(APPROVALS, since) if nick.startswith("Clawia"))

    async with running(people, model, journal) as (router, irc):
        await order(irc, "read", name="disk")
        await hears(irc, "Result: disk says 91%")
        await order(irc, "delete", name="disk")
        await hears(irc, "Result: Not run: the call was refused")
        assert (journal.tools(), asked()) == (["read"], "")

        await order(irc, "write", name="plan", text="buy disks")
        await hears(irc, "asked for approval")
        await eventually(lambda: "reply with" in asked(), "the question", PATIENCE)
        question, code = asked(), re.search(r"reply with: yes (\w+)", asked())[1]
        assert [part for part in ("notes.write", "buy disks", "account:mara") if part not in question] == []
        people.mara.say(APPROVALS, f"{irc.nick}: yes {code}")
        await eventually(lambda: asked() != question, "the refusal of her answer", PATIENCE)
        assert journal.tools() == ["read"]
        admin.say(APPROVALS, f"yes {code}")
        await hears(irc, "Result: wrote plan")
        assert journal.entries()[-1].items() >= {"name": "plan", "text": "buy disks"}.items()

        await order(irc, "wait")
        await eventually(lambda: "wait" in journal.tools(), "the call", PATIENCE)
        await irc.say("/stop", place="group", mention=True)
        await eventually(lambda: "cancelled" in journal.tools(), "its cancellation", PATIENCE)
        await order(irc, "read", name="memory")
        await hears(irc, "Result: memory says 91%")

        await router.stop()
        assert journal.tools() == ["read", "write", "wait", "cancelled", "read"]
        assert not is_running(journal.entries()[0]["pid"])
        assert "Traceback" not in router.log


async def test_after_a_kill_in_mid_call_the_server_is_gone_and_the_call_not_repeated(people, model, journal):
    async with running(people[0], model, journal) as (router, irc):
        await order(irc, "deploy")
        await eventually(journal.tools, "the call", PATIENCE)
        (call,) = journal.entries()
        assert is_running(call["pid"])
        await router.close()  # with SIGKILL
        await eventually(lambda: not is_running(call["pid"]), "the end of the server", PATIENCE)
        await irc.drop_link()

        await router.start()
        await listening(router, "team", irc)
        await hears(irc, "I was interrupted while acting")
        await irc.say("did it work?", place="group", mention=True)
        await hears(irc, "Nothing to call.")
        assert re.search('tool="notes.deploy" outcome="[^"]*may have run', model.sent()[0])
        assert journal.tools() == ["deploy"]
        await router.stop()


async def test_check_lists_the_tools_and_fails_for_a_server_that_is_down(model, journal, tmp_path):
    agent = model.agent(
        fake={"command": journal.command("fake_mcp_server.py"), "tools": ["look", "die"]},
        gone={"command": [str(tmp_path / "gone")]},
    )
    rules = {"tool-rules": {"rules": [{"tool": "fake.die", "action": "deny"}]}}
    router = with_layers(Served(tmp_path, {"here": {"use": "console"}}, agent), rules)
    checked = await router.subcommand("check", "--connect")
    said = checked.stdout.decode()
    assert checked.returncode == 1, said
    assert re.search("unready +agent main: MCP server 'gone' is down", said)
    assert re.search(r"fake\.look \(read\): .*ask.*\n  fake\.die \(read\): .*(den|refus)", said)
    assert not is_running(journal.entries()[0]["pid"])
