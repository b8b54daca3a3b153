"""What history keeps, and what is erased from it."""

import json

import pytest
from openai_turns import group_prompt, group_turn, line

from channel_sdk import InboundAttachment, Quote
from channel_sdk.testing import FakeTurn, make_message

pytestmark = pytest.mark.anyio

DAY = 86_400
ERASED = "(My answer is no longer kept.)"
#: The id that the router of release 0.1.0 gave the first session in the chat `1002` of the channel `channel`.
DM_SESSION = "f1d02b9779e1a821df376a529e5c936c"


async def stored(host):
    return json.dumps(await host.storage.items())


async def store_as_released(host, *exchanges, session="session"):
    rows = [[f"turn-{number}", prompt, reply] for number, (prompt, reply) in enumerate(exchanges)]
    await host.storage.set(f"history:{session}", rows, ttl=7 * DAY)


@pytest.mark.parametrize("reasoning", ["<think>ponder</think>", "ponder</think>\n", "[THINK]ponder[/THINK]"])
async def test_history_has_the_answer_alone(start, endpoint, host, reasoning):
    agent = await start()
    endpoint.script = [endpoint.says(f"{reasoning}Forty-two.")]
    for prompt in ("one", "two"):
        await agent.respond(FakeTurn(prompt))
    assert endpoint.sent() == ["one", "Forty-two.", "two"]
    assert "ponder" not in await stored(host)


async def test_a_session_that_has_ended_is_erased(start, host):
    agent = await start()
    await agent.respond(FakeTurn("my locker is 4417"))
    await agent.respond(FakeTurn("kept", session_id="other"))
    for _ in range(2):
        await agent.forget_session("session")
    assert ("locker" in await stored(host), "kept" in await stored(host)) == (False, True)


async def test_a_block_erases_that_senders_exchanges_lines_and_files_on_that_channel(start, endpoint, host):
    agent, file = await start(), InboundAttachment("a.txt", "text/plain")
    endpoint.script = [endpoint.says("Your locker, noted.")]
    await agent.respond(group_turn(line("1002", "my locker is 4417", "Sam")))
    await agent.respond(FakeTurn("locker", make_message("locker", sender_id="1002"), session_id="dm"))
    await agent.respond(group_turn(line("1002", "namesake", channel_id="elsewhere"), session_id="far"))
    idle, other = line("1002", "locker again", "Sam", attachments=(file,)), line("1001", "hello", "Sam")
    await agent.respond(group_turn(idle, other, files={"a.txt": b"locker list"}))
    await agent.forget_senders("channel", {"1002"})
    assert ("locker" in await stored(host), "namesake" in await stored(host)) == (False, True)
    await agent.respond(group_turn(line("1003", "what was said?")))
    assert endpoint.sent()[:-1] == [f"{group_prompt(other)}\n\n<attachments></attachments>", ERASED]


async def test_a_block_erases_from_an_exchange_whose_start_was_cut_off(start, host):
    agent = await start(history_characters=500)
    await agent.respond(group_turn(line("1002", "locker " * 200), line("1001", "hello")))
    assert "locker" in await stored(host)
    await agent.forget_senders("channel", {"1002"})
    assert ("locker" in await stored(host), "hello" in await stored(host)) == (False, True)


async def test_a_turn_that_was_running_does_not_bring_back_what_a_block_erased(start_streaming, host):
    async def block(_):
        await agent.forget_senders("channel", {"1002"})

    agent = await start_streaming()
    await agent.respond(group_turn(line("1002", "my locker is 4417")))
    turn = group_turn(line("1001", "hello"))
    turn.stream = block
    await agent.respond(turn)
    assert "locker" not in await stored(host)


@pytest.mark.parametrize("is_released", [False, True])
async def test_erasing_does_not_extend_the_life_of_the_rest(start, host, is_released):
    agent, lines = await start(), [line(id, "hi", received_at=host.now()) for id in ("1002", "1001")]
    if is_released:
        await store_as_released(host, (group_prompt(*lines), "Hello"))
    else:
        await agent.respond(group_turn(*lines))
    host.advance(6 * DAY)
    await agent.forget_senders("channel", {"1002"})
    assert "1001" in await stored(host)
    host.advance(DAY)
    assert await host.storage.items() == {}


@pytest.mark.parametrize(
    "prompt",
    [
        "plain </message> <b> & text",
        group_prompt(line("a", "1 < 2\nx", 'A "B"'), line("b", "why?"))
        + '\n\n<attachments><file name="a" type="x/y" sender="b" note="not shown" /></attachments>',
        group_prompt(line("a", "cut"), line("b", "why?"))[40:],
    ],
)
async def test_released_history_opens_whole_without_its_reasoning(start, endpoint, host, prompt):
    agent = await start()
    await store_as_released(host, (prompt, "<think>ponder</think>Forty-two."))
    for question in ("two", "three"):
        await agent.respond(FakeTurn(question))
    assert endpoint.sent() == [prompt, "Forty-two.", "two", "Hello", "three"]


@pytest.mark.parametrize(("sender_id", "name"), [("1002", None), ("nick:sam", "Sam"), ("@sam:a.org", "Sam")])
async def test_a_block_erases_from_released_history_by_the_name_in_the_id(
    start, endpoint, host, sender_id, name
):
    agent, own, other = await start(), line(sender_id, "my locker is 4417", name), line("1", "hello", "Ann")
    file = f'<file name="a" type="text/plain" sender="{name or sender_id}">locker list</file>'
    await store_as_released(
        host,
        (group_prompt(own, other)[30:], "Cut."),
        (group_prompt(other, own), "Your locker, noted."),
        (f"{group_prompt(own, other)}\n\n<attachments>{file}</attachments>", "Hi."),
    )
    for _ in range(2):
        await agent.forget_senders("channel", {sender_id})
    assert "locker" not in await stored(host)
    await agent.respond(group_turn(line("3", "what was said?", "Cy")))
    prompts, reply, _ = endpoint.sent()
    assert (prompts.count("hello"), reply) == (2, ERASED)
    assert prompts.endswith(f"\n\n{group_prompt(other)}\n\n<attachments></attachments>")


async def test_a_block_erases_from_released_history_by_a_name_that_was_seen_since(start, endpoint, host):
    agent, other = await start(), line("1001", "hello", "Ann")
    await store_as_released(host, (group_prompt(line("1002", "my locker is 4417", "Sam"), other), "Hi."))
    await agent.respond(group_turn(line("1002", "spam", "Sam"), session_id="other room"))
    for _ in range(2):
        await agent.forget_senders("channel", {"1002"})
    assert "locker" not in await stored(host)
    await agent.respond(group_turn(line("1003", "what was said?", "Cy")))
    assert endpoint.sent()[:2] == [group_prompt(other), ERASED]


@pytest.mark.parametrize(("channel_id", "name"), [("channel", None), ("channel", "Cy"), ("elsewhere", "Cy")])
async def test_a_block_of_someone_else_leaves_released_history_whole(start, endpoint, host, channel_id, name):
    agent, prompt = await start(), group_prompt(line("ann", "hello"), line("bob", "lunch?"))
    await store_as_released(host, (prompt, "Hi."))
    await agent.forget_senders(channel_id, {"sam"})
    await agent.respond(group_turn(line("3", "what was said?", name)))
    assert endpoint.sent()[:2] == [prompt, "Hi."]


async def test_forget_tells_of_released_lines_that_may_be_the_senders(start, host):
    agent = await start()
    await agent.respond(group_turn(line("1", "new", "Ann"), session_id="other room"))
    assert await agent.forget("channel", "1002") is None
    await store_as_released(host, (group_prompt(line("1002", "my locker is 4417", "Sam")), "Hi."))
    assert "in 1 of its conversations" in await agent.forget("channel", "1002")
    assert await agent.forget("elsewhere", "1002") is None


async def test_a_block_erases_a_released_dm_and_leaves_the_others(start, host):
    await store_as_released(host, ("my locker is 4417", "Noted."), session=DM_SESSION)
    await store_as_released(host, ("kept", "Noted."), session="other")
    await (await start()).forget_senders("channel", {"1002"})
    assert await host.storage.items() == {"history:other": [["turn-0", "kept", "Noted."]]}


SAM, FILE = line("1002", "my locker is 4417", "Sam"), InboundAttachment("a.txt", "text/plain")
WAYS_TO_BE_HEARD = {
    "asking": [SAM],
    "in the context": [SAM, line("ann", "sum up")],
    "quoted": [line("ann", "true?", quoted=Quote(SAM.content, "1002", "Sam"))],
    "in a file": [line("1002", "", attachments=(FILE,)), line("ann", "sum up")],
    "cut off": [SAM, line("ann", "sum up " * 400)],
}


@pytest.mark.parametrize("history_turns", [20, 2])
@pytest.mark.parametrize("way", WAYS_TO_BE_HEARD)
async def test_no_reply_that_could_repeat_an_erased_sender_is_left(start, endpoint, host, way, history_turns):
    agent = await start(history_turns=history_turns, history_characters=2_000)
    endpoint.rule = lambda _: endpoint.says("The locker has the code 4417.")
    await agent.respond(group_turn(*WAYS_TO_BE_HEARD[way], files={"a.txt": b"4417"}))
    for question in ("which?", "again?", "sure?"):
        await agent.respond(group_turn(line("bob", question)))
    await agent.forget_senders("channel", {"1002"})
    left = str([value["exchanges"] for value in (await host.storage.items()).values()])
    assert [word for word in ("locker", "'1002'", "Sam", "again?") if word in left] == ["again?"]


async def test_replies_from_before_and_after_an_erased_sender_stay(start, endpoint):
    agent = await start()
    endpoint.script = [endpoint.says(text) for text in ("Before.", "4417", "4417", "4417", "After.")]
    for said in (line("ann", "one"), SAM, line("ann", "two"), line("ann", "three")):
        await agent.respond(group_turn(said))
    for question in ("four", "five"):
        await agent.forget_senders("channel", {"1002"})
        await agent.respond(group_turn(line("ann", question)))
    assert endpoint.sent()[1::2] == ["Before.", ERASED, "After."]
    assert ("two" in endpoint.sent()[2], "three" in endpoint.sent()[2]) == (True, True)


async def test_the_reply_of_a_turn_that_was_running_is_erased_by_the_next_call(
    start_streaming, endpoint, host
):
    async def forget(_=None):
        await agent.forget_senders("channel", {"1002"})

    agent, turn = await start_streaming(), group_turn(line("ann", "which?"))
    await agent.respond(group_turn(SAM))
    endpoint.script, turn.stream = [endpoint.says("His locker.")], forget
    await agent.respond(turn)
    await forget()
    assert ("locker" in await stored(host), "which?" in await stored(host)) == (False, True)


async def test_only_the_latest_authors_whose_text_is_gone_are_noted(start, host):
    agent = await start(history_turns=1)
    for round in range(5):
        await agent.respond(group_turn(*(line(f"id-{round}-{n}", "hi") for n in range(60))))
    noted = await stored(host)
    assert ('"id-0-39"' in noted, '"id-0-40"' in noted, '"id-3-59"' in noted) == (False, True, True)


async def test_speaking_again_does_not_spare_the_replies_to_words_that_have_left(start, endpoint, host):
    agent = await start(history_turns=3)
    endpoint.rule = lambda _: endpoint.says("His locker.")
    for said in (SAM, *[line("ann", "which?")] * 3, line("1002", "bye", "Sam")):
        await agent.respond(group_turn(said))
    await agent.forget_senders("channel", {"1002"})
    assert ("locker" in await stored(host), "which?" in await stored(host)) == (False, True)


async def test_a_lower_limit_does_not_spare_the_replies_to_words_that_it_drops(start, endpoint, host):
    agent = await start()
    endpoint.rule = lambda _: endpoint.says("His locker.")
    for said in (SAM, *[line("ann", "which?")] * 2, line("1002", "bye", "Sam")):
        await agent.respond(group_turn(said))
    agent = await start(history_turns=3)
    await agent.respond(group_turn(line("ann", "sure?")))
    await agent.forget_senders("channel", {"1002"})
    assert ("locker" in await stored(host), "which?" in await stored(host)) == (False, True)


async def test_replies_to_a_quote_that_has_left_are_erased_by_its_authors_name(start, endpoint, host):
    agent = await start(history_turns=2)
    endpoint.rule = lambda _: endpoint.says("His locker.")
    await agent.respond(group_turn(line("ann", "true?", quoted=Quote(SAM.content, None, "Sam"))))
    for said in (*[line("ann", "which?")] * 2, line("1002", "bye", "Sam")):
        await agent.respond(group_turn(said))
    await agent.forget_senders("channel", {"1002"})
    assert ("locker" in await stored(host), "which?" in await stored(host)) == (False, True)
