"""A turn that `channel-router ask` began."""

import pytest
from openai_turns import group_turn, line

from channel_sdk import NoAnswer
from channel_sdk.testing import FakeTurn

pytestmark = pytest.mark.anyio

TASK = "a task from the operator"


def asking(*context):
    return group_turn(*context, line("operator", "Sum up the day", is_from_operator=True))


def system(endpoint):
    return endpoint.requests[-1]["messages"][0]["content"]


@pytest.mark.parametrize("settings", [{}, {"system_prompt": "Be brief."}])
async def test_the_model_is_told_to_write_for_the_chat(start, endpoint, settings):
    agent, turn = await start(**settings), asking(line("ann", "lunch is at noon"))
    assert await agent.respond(turn) == "Hello"
    assert (TASK in system(endpoint), endpoint.sent()[-1]) == (True, turn.prompt)


async def test_in_a_direct_chat_it_has_the_history_and_joins_it(start, endpoint):
    agent, turn = await start(), asking()
    for each in (FakeTurn("one"), turn, FakeTurn("two")):
        await agent.respond(each)
    assert endpoint.sent() == ["one", "Hello", turn.prompt, "Hello", "two"]
    assert [TASK in request["messages"][0]["content"] for request in endpoint.requests] == [
        False,
        True,
        False,
    ]


async def test_a_sender_called_operator_is_not_taken_for_one(start, endpoint):
    await (await start()).respond(group_turn(line("operator", "Sum up the day")))
    assert TASK not in system(endpoint)


async def test_the_model_may_choose_silence_but_an_empty_reply_is_a_failure(start, endpoint):
    agent = await start()
    for silence in ("NO_REPLY", "<internal>no news</internal>"):
        endpoint.script = [endpoint.says(silence)]
        assert await agent.respond(asking()) == silence
    for empty in ("", "<think>hm</think>"):
        endpoint.script = [endpoint.says(empty)]
        with pytest.raises(NoAnswer, match="empty"):
            await agent.respond(asking())
