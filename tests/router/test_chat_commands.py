import anyio
import pytest
from router_props import MENTION, ROOM, Held, Layer, context_of, with_roles

from channel_sdk import Allow, ChatCommand, Stop, UsageError, hookimpl
from router_core import ConfigError, Options, TriggerConfig, notices
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio


class Dice(Layer):
    def __init__(self, answer=None, name="roll"):
        super().__init__()
        self.answer, self.name = answer, name

    @hookimpl
    def describe_chat_commands(self):
        return [ChatCommand(self.name, "roll dice", "SIDES")]

    @hookimpl
    async def run_chat_command(self, name, arguments, message):
        if isinstance(self.answer, BaseException):
            raise self.answer
        return self.answer or f"{message.sender_id} ran {name} with {arguments}"


@pytest.mark.parametrize("text", ["/whoami", " /WhoAmI please", "@Clawia /whoami", "/whoami @clawia"])
async def test_whoami_gives_the_id_as_an_allow_list_needs_it_and_the_agent_is_not_asked(text):
    async with Harness(trigger=MENTION) as chat:
        decision = await chat.say(text, sender_id="account:mara", sender_name="Mara", **ROOM)
    assert (decision.outcome, decision.reason, chat.agent.turns) == ("command", "whoami", [])
    assert chat.channel.texts == ["You are account:mara, with the role user, in the chat room."]


@pytest.mark.parametrize(
    "text", ["/shrug", "/", "/newer", "/new/file", "/ new", "try /new", "/new@other_bot"]
)
async def test_an_unknown_word_is_an_ordinary_message(text):
    async with Harness() as chat:
        assert (await chat.say(text)).outcome == "triggered"


async def test_the_prefix_is_a_setting():
    async with Harness(options=Options(command_prefix="!")) as chat:
        assert [(await chat.say(text)).outcome for text in ("!help", "/help")] == ["command", "triggered"]
    assert "!stop" in chat.channel.texts[0]


@pytest.mark.parametrize(
    ("text", "fields", "outcome"),
    [
        ("!new", {}, "command"),
        ("/new", {}, "command"),
        ("!new:", {}, "command"),
        ("!important", {}, "triggered"),
        ("so !new", {}, "triggered"),
        ("/new !", ROOM, "command"),
        ("@Clawia !new", ROOM, "command"),
        ("Ada: !new", ROOM | {"mentions_bot": True, "mention_text": "Ada:"}, "command"),
        ("!new", ROOM | {"mentions_bot": True}, "command"),
        ("!help", ROOM, "buffered"),
        ("@other !help", ROOM, "buffered"),
    ],
)
async def test_where_clients_keep_the_slash_an_exclamation_mark_to_the_bot_works_too(text, fields, outcome):
    async with Harness(channel=FakeChannel(reserves_slash=True), trigger=MENTION) as chat:
        assert (await chat.say(text, **fields)).outcome == outcome


@pytest.mark.parametrize(("reserves_slash", "prefix"), [(False, None), (True, "/"), (True, ".")])
async def test_an_exclamation_mark_is_no_prefix_elsewhere_or_once_one_is_set(reserves_slash, prefix):
    channel = FakeChannel(reserves_slash=reserves_slash)
    async with Harness(channel=channel, options=Options(command_prefix=prefix)) as chat:
        outcomes = [(await chat.say(text)).outcome for text in ("!new", f"{prefix or '/'}new")]
    assert outcomes == ["triggered", "command"]


async def test_where_clients_keep_the_slash_help_spells_a_form_that_works():
    async with Harness(channel=FakeChannel(reserves_slash=True), trigger=MENTION) as chat:
        await chat.say("/help")
        await chat.say("@Clawia !help", **ROOM)
    assert [text.splitlines()[:2] for text in chat.channel.texts] == [
        ["Commands:", "!new - start a new conversation"],
        ["Mention me, and then write a command:", "!new - start a new conversation"],
    ]


async def test_help_lists_only_what_the_sender_may_use():
    async with with_roles(Harness(), admins=["boss"]) as chat:
        await chat.say("/help")
        await chat.say("/help", sender_id="boss")
    for_user, for_admin = ([line.split()[0] for line in text.splitlines()[1:]] for text in chat.channel.texts)
    assert for_user == ["/new", "/stop", "/whoami", "/help"]
    assert "/block" in for_admin


async def test_each_line_of_the_help_is_a_command_as_it_is_copied():
    async with Harness() as chat:
        await chat.say("/help")
        reasons = [(await chat.say(line)).reason for line in chat.channel.texts[0].splitlines()[1:]]
    assert reasons == ["new", "stop", "whoami", "help"]


async def test_a_command_passes_the_stages_like_any_message():
    async with Harness(permission_gate=Layer(Stop("taken"))) as chat:
        assert (await chat.say("/help")).outcome == "consumed"
    assert chat.channel.sent == []


async def test_a_command_is_not_buffered():
    async with Harness(trigger=MENTION) as chat:
        await chat.say("/help", **ROOM)
        await chat.say("@Clawia hi", **ROOM)
    assert context_of(chat.agent.turns[0]) == []


@pytest.mark.parametrize("flag", ["is_bot", "is_from_me"])
async def test_a_bot_gives_no_commands(flag):
    async with Harness(trigger=TriggerConfig(ignore_bot=False)) as chat:
        assert (await chat.say("/new", **{flag: True})).outcome == "triggered"


async def test_new_changes_the_session_and_empties_the_buffer_of_that_thread_alone():
    async with Harness(trigger=MENTION) as chat:
        for text in ("@Clawia hi", "idle"):
            for thread_id in "ab":
                await chat.say(text, thread_id=thread_id, **ROOM)
        await chat.say("/new", thread_id="a", **ROOM)
        for thread_id in "ab":
            await chat.say("@Clawia hi", thread_id=thread_id, **ROOM)
    a, b, new_a, same_b = chat.agent.turns
    assert (new_a.session_id != a.session_id, context_of(new_a)) == (True, [])
    assert (same_b.session_id, context_of(same_b)) == (b.session_id, ["idle"])


async def test_a_new_session_survives_a_restart():
    async with Harness() as chat:
        for text in ("one", "/new", "two"):
            await chat.say(text)
    async with chat:
        await chat.say("three")
    one, two, three = (turn.session_id for turn in chat.agent.turns)
    assert one != two == three


async def test_stop_ends_the_running_turn_and_the_next_one_runs():
    slow = Held()
    async with Harness(slow.work) as chat:
        await chat.say("first", wait=False)
        await chat.say("second", sender_id="other", wait=False)
        await slow.begun.wait()
        await chat.say("/stop")
    assert [ended.result for ended in chat.turn_endings] == ["stopped", "replied"]
    assert chat.channel.texts == [notices.STOPPED, "second"]


async def test_stop_drops_the_senders_waiting_requests_and_nobody_elses():
    async with Harness(Held().work) as chat:
        for sender, text in [("user", "slow"), ("user", "more"), ("other", "mine"), ("user", "and more")]:
            await chat.say(text, sender_id=sender, wait=False, **ROOM)
        await chat.say("/stop", **ROOM)
        await chat.say("later", **ROOM)
    assert chat.channel.texts == [notices.STOPPED, "mine", "later"]
    assert [ended.result for ended in chat.turn_endings[:4]] == ["stopped", "stopped", "replied", "stopped"]


async def test_stop_behind_someone_elses_turn_drops_only_ones_own_even_across_a_restart():
    async with Harness(Held().work, options=Options(drain_seconds=0)) as chat:
        await chat.say("slow", sender_id="other", wait=False, **ROOM)
        await chat.say("never mind", wait=False, **ROOM)
        await chat.say("/stop", wait=False, **ROOM)
        await chat.channel.wait_for_texts(notices.STOPPED)
    async with chat:
        await chat.settle()
    assert chat.channel.texts == [notices.STOPPED, "slow"]
    assert [ended.result for ended in chat.turn_endings] == ["replied", "stopped"]


async def test_an_admin_who_stops_anothers_turn_keeps_their_own_request():
    async with with_roles(Harness(Held().work), admins=["boss"]) as chat:
        await chat.say("slow", wait=False, **ROOM)
        await chat.say("urgent", sender_id="boss", wait=False, **ROOM)
        await chat.say("/stop", sender_id="boss", **ROOM)
    assert chat.channel.texts == [notices.STOPPED, "urgent"]


@pytest.mark.parametrize(
    ("text", "fields", "outcome"),
    [
        ("/help@other_bot", ROOM, "buffered"),
        ("/roll@dice_bot 2d6", ROOM, "buffered"),
        ("/help@our_bot", {**ROOM, "mentions_bot": True, "mention_text": "@our_bot"}, "command"),
        ("/roll@dice_bot failed, why, @Clawia?", ROOM, "triggered"),
        ("/roll@clawia", ROOM, "triggered"),
        ("/home/me@host is full", ROOM, "triggered"),
        ("/help@other_bot", {}, "triggered"),
    ],
)
async def test_a_command_for_another_bot_in_a_group_gets_no_answer(text, fields, outcome):
    async with Harness() as chat:
        assert (await chat.say(text, **fields)).outcome == outcome
    assert bool(chat.channel.sent) == (outcome != "buffered")


async def test_stop_ends_a_turn_that_still_waits_for_a_place():
    slow = Held()
    async with Harness(slow.work) as chat:
        chat.router.set_agent(chat.agent, max_concurrent=1)
        await chat.say("first", chat_id="other", wait=False)
        await chat.say("second", wait=False)
        await chat.say("/stop", wait=False)
        slow.release()
        await chat.say("third")
    assert [turn.prompt for turn in chat.agent.turns] == ["first", "third"]


async def test_stop_holds_back_a_reply_that_is_still_being_filtered():
    filtering = Held(Allow())
    async with Harness(output_filter=Layer(filtering.work, Allow())) as chat:
        await chat.say("unwanted", wait=False)
        await filtering.begun.wait()
        await chat.say("/stop", wait=False)
        filtering.release()
    assert (chat.channel.texts, chat.turn_endings[0].result) == ([notices.STOPPED], "stopped")


async def test_only_the_asker_or_an_admin_stops_a_turn_and_only_in_its_chat():
    async with with_roles(Harness(Held().work), admins=["boss"]) as chat:
        await chat.say("work", wait=False, **ROOM)
        await chat.say("/stop", wait=False)
        await chat.say("/stop", sender_id="eve", wait=False, **ROOM)
        await chat.say("/stop", sender_id="boss", **ROOM)
    assert chat.channel.texts == [notices.NOTHING_TO_STOP, notices.NOT_YOURS_TO_STOP, notices.STOPPED]


@pytest.mark.parametrize(
    ("answer", "heard"),
    [
        (None, "user ran roll with 2 D6"),
        (UsageError("Give the sides."), "Give the sides."),
        (RuntimeError("internals"), notices.COMMAND_FAILED),
        (SystemExit(), notices.COMMAND_FAILED),
        (42, notices.COMMAND_FAILED),
    ],
)
async def test_a_plugins_command_answers_in_the_chat_without_internals(answer, heard):
    async with Harness(sanitizer=Dice(answer)) as chat:
        assert (await chat.say("/roll 2 D6")).outcome == "command"
    assert chat.channel.texts == [heard]


async def test_a_plugin_cannot_take_a_command_of_the_routers():
    async with Harness() as chat:
        with pytest.raises(ConfigError, match="'stop' is taken by the router"):
            chat.router.set_sanitizer(Dice(name="Stop"))


async def test_a_stopped_turn_whose_clean_up_fails_draws_no_apology():
    begun = anyio.Event()

    async def untidy(_):
        begun.set()
        try:
            await anyio.sleep_forever()
        finally:
            raise OSError("the connection is gone")

    async with Harness(untidy) as chat:
        await chat.emit("work")
        await begun.wait()
        await chat.say("/stop")
    assert (chat.channel.texts, chat.turn_endings[0].result) == ([notices.STOPPED], "stopped")


@pytest.mark.parametrize(
    "commands", [[ChatCommand("roll", "a die", role="owner")], [ChatCommand("/roll a", "a die")], ["roll"]]
)
def test_a_command_that_could_never_work_is_refused_at_load(commands):
    class Faulty(Dice):
        @hookimpl
        def describe_chat_commands(self):
            return commands

    with pytest.raises(ConfigError, match=r"layers\.Faulty: .*roll"):
        Harness(sanitizer=Faulty())
