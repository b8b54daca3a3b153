"""A sanitizer that masks breaks no answer and no command, and the agent sees only what is masked."""

import re
import unicodedata

import pytest
from router_props import MENTION, ROOM, Layer, code_in, with_roles

from channel_sdk import Allow, ChatCommand, InboundAttachment, Stop, hookimpl
from router_core import Options
from router_core.stores.memory import MemoryStore
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


class Mask:
    @hookimpl
    async def sanitize(self, message):
        return Allow(content=re.sub(r"\d|Mara", "x", message.content))


class MaskNames:
    @hookimpl
    async def sanitize(self, message):
        return Allow(content=re.sub(r"[A-Z]\w+", "[name]", message.content))


async def cautious(turn):
    return "Deleted." if await turn.confirm("Delete it?") else "Kept."


@pytest.mark.parametrize("mask", [[Mask()], [MaskNames()], ["sanitizer", Mask()], [MaskNames(), "sanitizer"]])
@pytest.mark.parametrize(
    ("answer", "reply"), [("yes {}", "Deleted."), ("No {}", "Kept."), ("@Clawia Yes {}", "Deleted.")]
)
async def test_an_answer_counts_though_its_code_is_masked(mask, answer, reply):
    async with Harness(cautious, sanitizer=mask, permission_gate="confirm", trigger=MENTION) as chat:
        await chat.emit("clean up", mentions_bot=True, **ROOM)
        [question] = await chat.channel.wait_for_sent(1)
        decision = await chat.say(answer.format(code := code_in(question.text)), **ROOM)
    assert (decision.outcome, chat.channel.texts[1:]) == ("consumed", [reply])
    assert code not in decision.message.content


@pytest.mark.parametrize("mask", [["sanitizer"], ["sanitizer", Mask()], [Mask(), "sanitizer"]])
@pytest.mark.parametrize(
    "unseen", ["\u200b", "\u202a", "\ufe0f", "\u3164", "\x00", "\x1b[m", "\x1b[200~", "\x1b]0;title\x07"]
)
async def test_what_the_sanitizer_takes_out_unseen_stays_out(mask, unseen):
    chat = Harness(cautious, sanitizer=mask, permission_gate="confirm")
    async with with_roles(chat, admins=["user"]):
        await chat.emit("clean up")
        [question] = await chat.channel.wait_for_sent(1)
        await chat.say(f"{unseen}yes {unseen}{code_in(question.text)}{unseen}")
        await chat.say(f"{unseen}/block {unseen}4711{unseen}")
        assert (await chat.say("hello", sender_id="4711")).outcome == "blocked"
    assert chat.channel.texts[1] == "Deleted."


@pytest.mark.parametrize(("mask", "text"), [(Mask(), "/block 4711"), (MaskNames(), "@Clawia /block 4711")])
async def test_a_command_has_its_arguments_as_they_were_typed(mask, text):
    async with with_roles(Harness(sanitizer=mask, trigger=MENTION), admins=["user"]) as chat:
        assert (await chat.say(text, **ROOM)).outcome == "command"
        assert (await chat.say("hello", sender_id="4711")).outcome == "blocked"
        assert (await chat.say("hello", sender_id="xxxx")).outcome == "triggered"


async def test_a_command_that_the_sanitizer_stops_does_not_run():
    async with with_roles(Harness(sanitizer=Layer(Stop("no"), Allow())), admins=["user"]) as chat:
        assert (await chat.say("/block 4711")).outcome == "rejected"
        assert (await chat.say("hello", sender_id="4711")).outcome == "triggered"


async def test_whatever_reaches_the_agent_or_the_record_is_masked():
    store, options = MemoryStore(), Options(record_text=True)
    async with Harness(
        sanitizer=Mask(), permission_gate="confirm", trigger=MENTION, store=store, options=options
    ) as chat:
        await chat.say("yes 5550123")
        await chat.say("/call Mara 5550123")
        await chat.say("Mara has 5550123", **ROOM)
        await chat.say("@Clawia no 5550123", **ROOM)
        record = str(await store.read_records(None, 100))
    turns = chat.agent.turns
    assert [turn.prompt for turn in turns[:2]] == ["yes xxxxxxx", "/call x xxxxxxx"]
    assert "x has xxxxxxx" in turns[2].prompt
    assert "5550123" not in record + str([(turn.prompt, turn.message, turn.context) for turn in turns])


async def test_an_agents_own_command_is_masked_too():
    class Remembering:
        @hookimpl
        def describe_chat_commands(self):
            return [ChatCommand("remember", "keep a fact")]

        @hookimpl
        async def run_chat_command(self, arguments, message):
            return f"{arguments} in {message.content}"

        @hookimpl
        async def respond(self, turn):
            return turn.prompt

    async with Harness(sanitizer=Mask()) as chat:
        chat.router.set_agent(Remembering())
        await chat.say("/remember 4711")
    assert chat.channel.texts == ["xxxx in /remember xxxx"]


async def test_a_gate_can_have_the_masked_text_as_well():
    class Gate:
        @hookimpl
        async def process_reply(self, message, sanitized):
            return Stop("taken", reply=f"{message.content}, {sanitized}")

    async with Harness(sanitizer=Mask(), permission_gate=Gate()) as chat:
        await chat.say("pin 1234")
    assert chat.channel.texts == ["pin 1234, pin xxxx"]


async def test_an_answer_that_only_the_sanitizer_makes_readable_counts():
    async def normalise(message):
        return Allow(content=unicodedata.normalize("NFKC", message.content))

    async with Harness(cautious, sanitizer=Layer(normalise), permission_gate="confirm") as chat:
        await chat.emit("clean up")
        [question] = await chat.channel.wait_for_sent(1)
        await chat.say("yes " + "".join(chr(ord(letter) + 0xFEE0) for letter in code_in(question.text)))
    assert chat.channel.texts[1:] == ["Deleted."]


@pytest.mark.parametrize(
    "stages",
    [
        {"rate_limiter": Layer(Stop("a flood")), "sanitizer": Mask()},
        {"sanitizer": [Layer(Stop("too long")), Mask()]},
        {"sanitizer": Layer(RuntimeError())},
    ],
)
async def test_text_that_the_sanitizer_has_not_masked_is_not_recorded(stages):
    async with Harness(store=(store := MemoryStore()), options=Options(record_text=True), **stages) as chat:
        await chat.say("call 5550123")
        [(_, entry)] = await store.read_records(None, 100)
    assert "text" not in entry


async def test_a_files_name_can_be_masked_and_the_file_still_read():
    async def read(turn):
        [listed] = turn.message.attachments
        file = await turn.read_attachment(listed)
        return f"{listed.filename} {file.filename} {file.data.decode()}"

    async with Harness(read, sanitizer=Layer(Allow(filenames=["../card-xxxx.txt"]))) as chat:
        chat.channel.uploads["ref"] = b"bytes"
        await chat.say("look", attachments=(InboundAttachment("card-4111.txt", "text/plain", ref="ref"),))
    assert chat.channel.texts == ["card-xxxx.txt card-xxxx.txt bytes"]


@pytest.mark.parametrize(
    ("stage", "names"),
    [("sanitizer", []), ("sanitizer", ["a", "b"]), ("sanitizer", "a"), ("prompt_guardian", ["a"])],
)
async def test_file_names_that_do_not_fit_stop_the_message(stage, names):
    async with Harness(**{stage: Layer(Allow(filenames=names))}) as chat:
        decision = await chat.say("look", attachments=(InboundAttachment("a.txt", "text/plain"),))
    assert decision.outcome == "layer_failed"
    assert "filenames" in decision.reason
