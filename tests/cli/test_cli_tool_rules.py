"""The command with tool rules: what `check` says of them, and what `why` shows of their verdicts."""

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from cli_rig import eventually

from channel_sdk import ToolCall
from router_core import Router

ALLOW, DENY = {"tool": "files.*", "action": "allow"}, {"tool": "files.delete", "action": "deny"}


def test_check_names_a_malformed_rule(cli, site):
    site.configure(layers={"tool-rules": {"rules": [DENY, ALLOW | {"action": "alow"}]}})
    fault = "layers.tool-rules: rule 2: action: 'alow' is not valid (did you mean 'allow'?)"
    assert fault in cli("check", site.config).error


def test_check_warns_of_a_rule_that_is_never_reached(cli, site):
    site.configure(layers={"tool-rules": {"rules": [ALLOW, DENY]}})
    assert "tool rule 2 (files.delete) can never be reached: rule 1 fits" in cli("check", site.config).out
    site.configure(layers={"tool-rules": {"rules": [DENY, ALLOW]}})
    assert "warning" not in cli("check", site.config).out


@pytest.mark.parametrize("record_text", [False, True])
def test_why_shows_the_calls_of_a_turn_that_still_runs(cli, site, record_text):
    async def agent(turn):
        await turn.authorize(ToolCall("files.read", {"path": "/the/plan"}, "read"))
        await turn.authorize(ToolCall("files.delete", {}, "delete"))
        await anyio.sleep_forever()

    def calls():
        return [call for message in cli("why", site.config, "--json").json for call in message["tools"]]

    options = {"record_text": record_text, "drain_seconds": 0}
    site.configure(layers={"tool-rules": {"rules": [DENY, ALLOW]}}, router=options)
    site.say("tidy up")
    with start_blocking_portal() as portal:
        router = portal.call(Router.from_config, site.config)
        portal.call(router.set_agent, agent)
        with portal.wrap_async_context_manager(router):
            eventually(lambda: len(calls()) == 2)
            _, message, read, delete = cli("why", site.config).out.splitlines()
    assert "turn not ended" in message
    assert (read.split()[5], delete.split()[5]) == ("allowed", "denied")
    assert "rule 2" in read
    assert "rule 1 denies it; tainted session" in delete
    assert ("/the/plan" in read) == record_text
