"""What the agent says between turns."""

import uuid

import anyio
import attrs
import pytest
from acp_running import TIDY_UP, cancel_when, play, reply, running, status

from channel_router_acp import _late_replies
from channel_sdk import TemporaryError
from channel_sdk.tags import visible_reply
from channel_sdk.testing import FakeHost, FakeTurn, eventually

pytestmark = pytest.mark.anyio


def part(id, text):
    return ["chunk", {"id": id, "text": text}]


@attrs.define
class Chat:
    """One conversation with an agent that the module's tests share."""

    agent: object
    host: FakeHost
    folder: object
    session_id: str = attrs.Factory(lambda: uuid.uuid4().hex)

    def turn(self, *steps):
        return FakeTurn(play(*steps), session_id=self.session_id)

    def later(self, *stages):
        """Return the step that plays each list of steps in the background, when `go` says so."""
        steps = []
        for number, stage in enumerate(stages):
            name = f"{self.session_id}-{number}"
            steps += [["await_file", name], *stage, ["touch", f"{name}-done"]]
        return ["meanwhile", steps]

    async def begin(self, *stages, text="Started."):
        turn = self.turn(self.later(*stages), text)
        assert await reply(self.agent, turn) == text
        return turn

    async def go(self, stage=0):
        """Return once the plugin has read what the agent said."""
        (self.folder / f"{self.session_id}-{stage}").touch()
        await eventually((self.folder / f"{self.session_id}-{stage}-done").exists, "the agent to speak")
        await status(self.agent, "another")

    async def next_turn(self):
        assert await reply(self.agent, self.turn("Next.")) == "Next."

    @property
    def shown(self):
        """The router reads each post alone."""
        return list(filter(None, (visible_reply(text) for _, text in self.host.posts)))

    async def shows(self, *texts):
        await eventually(lambda: len(self.shown) >= len(texts), "the posts")
        assert self.shown == list(texts)


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    host, folder = FakeHost(), tmp_path_factory.mktemp("late")
    async with running(folder, "close", host=host) as agent:
        yield agent, host, folder


@pytest.fixture
def limits(monkeypatch):
    """No clock ends a message unless a test asks for that."""

    def set_limits(**values):
        for name, value in values.items():
            monkeypatch.setattr(_late_replies, name, value)

    set_limits(QUIET_SECONDS=600, MAX_BUFFER_SECONDS=600)
    return set_limits


@pytest.fixture
async def chat(shared, limits):
    chat = Chat(*shared)
    chat.host.posts.clear()
    chat.host.advance(3600)
    yield chat
    await chat.agent.forget_session(chat.session_id)


@pytest.mark.parametrize("limit", ["QUIET_SECONDS", "MAX_BUFFER_SECONDS"])
async def test_message_goes_to_the_last_turns_chat_in_time(chat, limits, limit):
    limits(**{limit: 0.01})
    await chat.next_turn()
    turn = await chat.begin([["chunk", {"text": "A thought.", "is_thought": True}], "It is done."])
    await chat.go()
    await chat.shows("It is done.")
    assert chat.host.posts[0][0] is turn.message


async def test_chunks_are_gathered_until_a_new_message_or_the_next_turn(chat):
    first = await chat.begin(
        [part("a", "The build "), part("a", "passed."), TIDY_UP, "Clean.", part("b", "Bye")]
    )
    await chat.go()
    await chat.shows("The build passed.\n\nClean.")
    await chat.next_turn()
    assert chat.host.posts[1:] == [(first.message, "Bye")]


async def test_last_of_many_messages_is_not_lost_to_the_routers_rate(chat):
    steps = [f"Step {number}." for number in range(30)]
    await chat.begin([part(step, step) for step in steps])
    await chat.go()
    await chat.next_turn()
    assert chat.shown == [*steps[:10], "\n\n".join(steps[10:])]


async def test_messages_that_were_slowed_down_go_without_another_turn(chat, limits):
    limits(QUICK_POSTS=1, SLOW_SECONDS=0.2, QUIET_SECONDS=0)
    await chat.begin([part(text, text) for text in "abc"])
    await chat.go()
    await eventually(lambda: "".join(chat.shown).replace("\n", "") == "abc", "the posts")


async def test_rest_of_a_late_message_stays_out_of_the_next_reply(chat):
    await chat.begin([part("a", "Late <internal>a sec")])
    await chat.go()
    assert await reply(chat.agent, chat.turn(part("a", "ret</internal>news."), part("b", "Next."))) == "Next."
    await chat.shows("Late", "news.")


async def test_what_comes_while_the_turn_is_still_busy_is_not_lost(chat):
    class SlowTurn(FakeTurn):
        async def stream(self, text):
            await status(chat.agent, "another")
            await chat.go()
            await super().stream(text)

    turn = SlowTurn(play(chat.later(["Soon after."]), "Started."), session_id=chat.session_id)
    assert await reply(chat.agent, turn) == "Started."
    await chat.next_turn()
    assert chat.shown == ["Soon after."]


@pytest.mark.parametrize(
    "chunks",
    [
        ["One. <internal>a secret", "more secret", "</internal>Two."],
        ["One. <think>a secret<internal>", "secret</internal>secret", "secret</think>Two."],
        ["One. [THINK]a secret", "more secret", "secret[/THINK]Two."],
        ["One. <inter", "nal>a secret</inter", "nal>Two."],
    ],
)
@pytest.mark.parametrize("limit", [{"MAX_POST_CHARACTERS": 1}, {"MAX_BUFFER_SECONDS": 0}])
async def test_hidden_block_stays_hidden_across_posts(chat, limits, limit, chunks):
    limits(**limit)
    await chat.begin(chunks)
    await chat.go()
    await chat.shows("One. <inter" if chunks[0].endswith("<inter") else "One.", "Two.")


async def test_message_waits_for_its_hidden_block_to_close(chat, limits):
    limits(QUIET_SECONDS=0)
    await chat.begin([part("a", "One. <internal>a secret")], [part("b", "secret</internal>Two.")])
    await chat.go(0)
    await chat.go(1)
    await chat.shows("One. Two.")


@pytest.mark.parametrize("hidden", ["<think>a secret</think>", "<internal>a secret"])
async def test_end_of_a_code_block_does_not_turn_a_hidden_block_into_code(chat, limits, hidden):
    limits(MAX_BUFFER_SECONDS=0)
    await chat.begin(["```\none", f"\ntwo\n```\nDone.\n{hidden}"])
    await chat.go()
    await chat.shows("```\none", "two\n```\nDone.")


async def test_block_that_the_reply_left_open_stays_hidden(chat):
    await chat.begin(["secret</internal>Done."], text="Started. <internal>a")
    await chat.go()
    await chat.next_turn()
    assert chat.shown == ["Done."]


async def test_tag_in_code_is_sent(chat):
    await chat.begin(["Write `<internal>` first."])
    await chat.go()
    await chat.next_turn()
    assert chat.shown == ["Write `<internal>` first."]


async def test_endless_block_is_given_up_and_not_shown(chat, limits, caplog):
    limits(MAX_HELD_CHARACTERS=30)
    await chat.begin(["One. <internal>", "secret " * 5, "secret"])
    await chat.go()
    await chat.next_turn()
    assert chat.shown == ["One."]
    assert "dropped a late reply of over 30 characters" in caplog.text


async def test_tail_of_a_cancelled_prompt_is_not_sent(chat):
    await chat.next_turn()
    turn = chat.turn(chat.later(["The tail."]), "Working.", ["linger"], "Stopping.")
    await cancel_when(chat.agent, turn, lambda: turn.streamed)
    await chat.go()
    await chat.next_turn()
    assert chat.shown == []


async def test_nothing_is_sent_for_a_forgotten_session(chat):
    await chat.begin(["Gathered."], [part("a", "Later."), part("b", "Later still.")])
    await chat.go(0)
    await chat.agent.forget_session(chat.session_id)
    await chat.go(1)
    await chat.next_turn()
    assert chat.shown == []


async def test_nothing_is_sent_for_a_session_that_was_forgotten_during_its_turn(chat):
    turn = chat.turn("Working.", ["await_file", "finish"], chat.later([part("a", "One."), part("b", "Two.")]))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(chat.agent.respond, turn)
        await eventually(lambda: turn.streamed, "the turn to run")
        await chat.agent.forget_session(chat.session_id)
        (chat.folder / "finish").touch()
    await chat.go()
    assert chat.shown == []


async def test_post_is_tried_again_in_order_unless_it_is_refused(chat, monkeypatch):
    answers, tried = [TemporaryError("full", 0.01), True, False, RuntimeError("a bug"), True], []

    async def post(_, text):
        tried.append(text)
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    monkeypatch.setattr(chat.host, "post", post)
    await chat.begin([part(text, text) for text in "abcd"])
    await chat.go()
    await chat.next_turn()
    assert tried == list("aabcd")


async def test_waiting_posts_are_bounded_and_hold_up_no_turn(chat, limits, monkeypatch, caplog):
    async def post(*_):
        raise TemporaryError("the store is failing")

    limits(MAX_WAITING_POSTS=2, FLUSH_SECONDS=0.01)
    monkeypatch.setattr(chat.host, "post", post)
    await chat.begin([part(text, text) for text in "abc"])
    await chat.go()
    await chat.next_turn()
    assert caplog.text.count("dropped a late reply, since 2 are waiting") == 1


async def test_replayed_history_is_not_sent_and_pending_text_outlives_closing_and_shutdown(tmp_path, limits):
    host = FakeHost()
    async with running(tmp_path, "load", "close", host=host, max_sessions=2) as agent:
        chat = Chat(agent, host, tmp_path)
        await chat.begin(["Before it was closed."])
        await chat.go()
        await status(agent, "a third")
        await chat.shows("Before it was closed.")
        chat.session_id, closed = "last", chat.session_id
        assert await reply(agent, FakeTurn("Loaded.", session_id=closed)) == "Loaded."
        await chat.begin(["Before the shutdown."])
        await chat.go()
    assert chat.shown == ["Before it was closed.", "Before the shutdown."]
