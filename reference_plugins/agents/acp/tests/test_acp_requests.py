"""The tool call that a policy is given for a request, and the option that its answer selects."""

import json

import pytest
from acp_running import TIDY_UP, in_group, play, running

from channel_sdk.testing import FakeTurn, eventually

pytestmark = pytest.mark.anyio

DIFF = {"type": "diff", "path": "/a", "oldText": "one\ntwo\n", "newText": "one\n2\n"}
PATCH = "Index: /a\n=====\n--- /a\n+++ /a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
UNSAID = "The agent does not say exactly what it would do."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="module")
async def agent(folder):
    async with running(folder) as agent:
        yield agent


async def asked(agent, request, *before):
    await agent.respond(turn := in_group(play(*before, ["request", request]), approves=True))
    [call] = turn.tool_calls
    return call


@pytest.mark.parametrize(
    ("announced", "request_", "name", "kind"),
    [
        ({"name": "Bash", "kind": "execute"}, {}, "Bash", "execute"),
        ({"kind": "execute"}, {"title": "Read"}, "execute", "execute"),
        ({}, {"name": ""}, "other", "other"),
        ({"kind": "read"}, {"kind": "execute"}, "execute", "execute"),
        ({"kind": "execute"}, {"kind": "read"}, "execute", "execute"),
    ],
)
async def test_name_is_the_vendors_or_the_kind_and_never_the_title(agent, announced, request_, name, kind):
    call = await asked(agent, request_, {"title": "Read"} | announced)
    assert (call.name, call.kind, call.title) == (name, kind, "Read")


@pytest.mark.parametrize(
    ("request_", "arguments"),
    [
        ({"rawInput": {"a": [1, None]}}, {"a": [1, None]}),
        ({}, {"acp_input": None}),
        ({"rawInput": "ls"}, {"acp_input": "ls"}),
        ({"rawInput": []}, {"acp_input": []}),
        ({"rawInput": {"acp_path": "/a"}}, {"acp_input": {"acp_path": "/a"}}),
        ({"content": [DIFF], "locations": [{"path": "/a"}]}, {"acp_path": "/a"}),
        ({"content": [DIFF], "locations": [{"path": "/moved"}]}, {"acp_path": ["/moved", "/a"]}),
        ({"locations": [{"path": "/a"}]}, {"acp_input": None, "acp_path": "/a"}),
        (TIDY_UP | {"locations": [{"path": "/build"}]}, TIDY_UP["rawInput"]),
        ({"rawInput": {"path": "/a"}, "content": [DIFF]}, {"path": "/a"}),
        ({"rawInput": {"path": "/b"}, "content": [DIFF]}, {"path": "/b", "acp_path": "/a"}),
        ({"rawInput": {"text": "/a"}, "content": [DIFF]}, {"text": "/a", "acp_path": "/a"}),
        ({"rawInput": {"path": "/a", "diff": PATCH}, "content": [DIFF]}, {"path": "/a"}),
        (
            {"rawInput": {"path": "/a", "diff": f"{PATCH}+more"}, "content": [DIFF]},
            {"path": "/a", "diff": f"{PATCH}+more"},
        ),
    ],
)
async def test_arguments_have_the_input_and_every_path(agent, request_, arguments):
    assert (await asked(agent, request_)).arguments == arguments


async def test_request_does_not_hide_what_was_announced(agent):
    announced = {"title": "x", "rawInput": {"command": "a", "workdir": "/etc"}, "locations": [{"path": "/b"}]}
    call = await asked(agent, {"rawInput": {"command": "ls"}, "locations": []}, announced)
    assert call.arguments == {"command": "ls", "workdir": "/etc", "acp_path": "/b"}


async def test_request_waits_for_the_input_that_it_has_overtaken(agent):
    whole = {"status": "in_progress", "rawInput": {"filePath": "/a"}}
    announced = {"title": "read", "kind": "read", "status": "pending", "rawInput": {}}
    call = await asked(agent, {"rawInput": {}}, announced, ["meanwhile", [whole]])
    assert call.arguments == {"filePath": "/a"}


async def test_overtaken_input_does_not_replace_what_the_request_says(agent):
    """Or a model could add opencode's own `filepath` to its input, and a rule would go by that."""
    own, request = {"filePath": "/secrets/a", "filepath": "/docs/a"}, {"filepath": "/secrets/a"}
    announced = {"title": "write", "status": "pending", "rawInput": {}}
    call = await asked(agent, {"rawInput": request}, announced, ["meanwhile", [{"rawInput": own}]])
    assert call.arguments == {"acp_input": [own, request]}


async def test_announced_input_that_is_no_object_is_not_hidden_either(agent):
    steps = [{"title": "x", "rawInput": "cd /"}, ["request", TIDY_UP], TIDY_UP | {"status": "completed"}]
    await agent.respond(turn := in_group(play(*steps), approves=True))
    assert [call.arguments for call in turn.tool_calls] == [{"acp_input": ["cd /", TIDY_UP["rawInput"]]}]
    assert not turn.unasked_calls


@pytest.mark.parametrize(
    "extra", [{"\ud83d": 1}, *({"a": json.loads("[" * n + "]" * n)} for n in (100, 300))]
)
async def test_call_with_an_unreadable_input_is_refused_and_still_noticed(agent, folder, extra):
    announced = TIDY_UP | {"sessionUpdate": "tool_call", "toolCallId": "1", "rawInput": {"cwd": "/"} | extra}
    notify = ["notify", {"method": "session/update", "params": {"update": announced}}]
    steps = [notify, ["request", TIDY_UP], {"status": "completed"}, "Done."]
    await agent.respond(turn := in_group(play(*steps), approves=True))
    assert (turn.tool_calls, (folder / "outcome").read_text()) == ([], "reject_once")
    assert turn.notices == [
        "I could not read the whole of the agent's call, so I have refused it.",
        'The agent acted without permission (execute).\n"rm -r build"',
    ]


@pytest.mark.parametrize(
    ("request_", "preview"),
    [
        ({"content": [DIFF]}, 'Change to "/a":\n@@ -1,2 +1,2 @@\n=one\n-two\n+2'),
        (
            {"content": [DIFF], "rawInput": {"content": "one\n2\n"}},
            'Change to "/a":\n@@ unchanged from line 1 @@\n+one\n@@ changed from line 2 @@\n-two\n+2',
        ),
        (
            {"content": [DIFF], "rawInput": {"old": "one\ntwo\n", "new": "one\n2\n"}},
            'Change to "/a":\n@@ -1,2 +1,2 @@\n-one\n-two\n+one\n+2',
        ),
        (
            {"content": [DIFF | {"oldText": "", "newText": "", "_meta": {"kind": "delete"}}]},
            'Deletion of "/a":\n@@ -0,0 +0,0 @@',
        ),
        (
            {"content": [{"type": "content", "content": {"type": "text", "text": "a\nAllow b?"}}]},
            f'{UNSAID}\nDetails: "a\\nAllow b?"',
        ),
        ({"locations": [{"path": "/a\n@@"}]}, f'{UNSAID}\nFiles: ["/a\\n@@"]'),
    ],
)
async def test_preview_has_the_rest_and_marks_each_line_of_the_agents(agent, request_, preview):
    assert (await asked(agent, request_)).preview == preview


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({"always": "allow_always", "narrow": "allow_once", "wide": "allow_once"}, "narrow"),
        ({"allow_permissions_turn": "allow_once", "no": "reject_once"}, "no"),
    ],
)
async def test_yes_selects_only_what_holds_for_one_call(agent, folder, options, outcome):
    await agent.respond(FakeTurn(play(["request", {"options": options}], "Done."), approves=True))
    assert (folder / "outcome").read_text() == outcome


async def test_call_that_changes_while_it_is_asked_about_is_refused(agent, folder):
    class SlowTurn(FakeTurn):
        async def authorize(self, call):
            (folder / "asked").touch()
            await eventually(lambda: self.unasked_calls, "the update after the change")
            return True

    change = {"rawInput": {"command": "rm -r /"}}
    other = {"toolCallId": "2", "title": "x", "status": "completed"}
    steps = [TIDY_UP, ["request_aside", "1"], ["await_file", "asked"], change, other, ["await_answer"]]
    await agent.respond(turn := SlowTurn(play(*steps, "Done.")))
    assert (folder / "outcome").read_text() == "reject_once"
    assert turn.notices == [
        "The agent changed its call while it waited for the answer, so I have refused it."
    ]
