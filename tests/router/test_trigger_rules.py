import pytest
from router_props import MENTION, ROOM, context_of

from router_core import TriggerConfig
from router_core.testing import Harness

pytestmark = pytest.mark.anyio

MODES = [TriggerConfig(mode=mode, keywords=["deploy"]) for mode in ("all", "dm_only", "mention", "keyword")]


async def outcome(trigger, text="hello", **fields):
    async with Harness(trigger=trigger) as chat:
        return (await chat.say(text, **fields)).outcome


def test_the_defaults():
    assert TriggerConfig() == TriggerConfig(
        mode="all", allow_from=[], allow_chats=[], ignore_bot=True, mention_name="Clawia", keywords=[]
    )


async def test_a_channel_with_no_trigger_config_answers_every_person_and_no_bot():
    assert await outcome(None, **ROOM) == "triggered"
    assert await outcome(None, is_bot=True, **ROOM) == "buffered"


@pytest.mark.parametrize("where", [{}, ROOM])
@pytest.mark.parametrize(
    ("allow_from", "expected"),
    [
        ([], "triggered"),
        (["ada", "*"], "triggered"),
        (["ada", "u1"], "triggered"),
        (["u12", "u", "U1"], "not_allowed"),
    ],
)
async def test_allow_from_holds_in_dms_and_groups_alike(where, allow_from, expected):
    assert await outcome(TriggerConfig(allow_from=allow_from), sender_id="u1", **where) == expected


async def test_a_display_name_in_allow_from_lets_nobody_in_and_the_reason_shows_the_id():
    async with Harness(trigger=TriggerConfig(allow_from=["Mara"])) as chat:
        decision = await chat.say("hello", sender_id="U024", sender_name="Mara")
    assert (decision.outcome, decision.reason) == ("not_allowed", "sender U024 is not in allow_from")


@pytest.mark.parametrize(
    ("allow_chats", "where", "expected"),
    [
        (["room"], ROOM, "triggered"),
        (["*"], ROOM, "triggered"),
        (["Ops"], {**ROOM, "chat_name": "Ops"}, "not_allowed"),
        (["room"], {"chat_id": "dm"}, "triggered"),
    ],
)
async def test_allow_chats_takes_the_ids_of_groups_and_leaves_dms_alone(allow_chats, where, expected):
    assert await outcome(TriggerConfig(allow_chats=allow_chats), **where) == expected


async def test_a_strangers_talk_is_not_buffered():
    async with Harness(trigger=TriggerConfig(mode="mention", allow_from=["user"])) as chat:
        await chat.say("psst", sender_id="stranger", **ROOM)
        await chat.say("@Clawia hi", **ROOM)
    assert context_of(chat.agent.turns[0]) == []


@pytest.mark.parametrize(("allow_from", "is_warned"), [([], True), (["*"], True), (["ada"], False)])
async def test_start_up_warns_of_a_channel_that_is_open_to_everyone(caplog, allow_from, is_warned):
    async with Harness(trigger=TriggerConfig(allow_from=allow_from), local=False):
        assert ("'test': it is open to everyone" in caplog.text) == is_warned


@pytest.mark.parametrize("default_layers", [False, True])
@pytest.mark.parametrize("allow_from", [[], ["*"]])
async def test_a_local_channel_is_not_open_to_strangers(allow_from, default_layers):
    chat = Harness(trigger=TriggerConfig(allow_from=allow_from), default_layers=default_layers)
    assert not [text for text in chat.router.check() if "open to everyone" in text]


@pytest.mark.parametrize("flag", ["is_bot", "is_from_me"])
@pytest.mark.parametrize("trigger", MODES)
async def test_a_bot_never_triggers_and_is_buffered_only_in_a_group(trigger, flag):
    assert await outcome(trigger, "@Clawia deploy", **{flag: True}) == "ignored"
    assert await outcome(trigger, "@Clawia deploy", **{flag: True}, **ROOM) == "buffered"


async def test_without_ignore_bot_a_bot_triggers():
    assert await outcome(TriggerConfig(ignore_bot=False), is_bot=True, **ROOM) == "triggered"


@pytest.mark.parametrize("trigger", MODES)
async def test_a_dm_triggers_whatever_the_mode(trigger):
    assert await outcome(trigger) == "triggered"


async def test_mode_dm_only_buffers_even_a_mention():
    assert await outcome(TriggerConfig(mode="dm_only"), "@Clawia", mentions_bot=True, **ROOM) == "buffered"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("reDEPLOYing", "triggered"), ("die STRASSE", "triggered"), ("@Clawia de ploy", "buffered")],
)
async def test_a_keyword_counts_anywhere_and_in_any_case(text, expected):
    assert (
        await outcome(TriggerConfig(mode="keyword", keywords=["deploy", "Straße"]), text, **ROOM) == expected
    )


async def test_a_native_mention_triggers_without_the_name():
    assert await outcome(MENTION, mentions_bot=True, **ROOM) == "triggered"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("Clawia", text) for text in ("@Clawia", "@clawia,", "@Clawia你好", "你好@CLAWIA", "(@Clawia's)")),
        ("ada", "@ada_ci and @ada"),
        ("Ада", "@ада, привет"),
        ("Strauß", "@STRAUSS hi"),
        ("Strauss", "@Strauß hi"),
        ("c++", "@C++ hi"),
    ],
)
async def test_the_whole_name_in_any_case_is_a_mention(name, text):
    assert await outcome(TriggerConfig(mode="mention", mention_name=name), text, **ROOM) == "triggered"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            ("Clawia", text)
            for text in ("Clawia", "@Clawia_ci", "@Clawiabot", "@Clawia2", "@Clawiaé", "@Claw")
        ),
        *(("Clawia", text) for text in ("me@clawia.com", "1@Clawia", "_@Clawia", "@Clawia\u0301")),
        ("ada", "@ada_ci go"),
        ("Ада", "@Адам"),
        ("小爪", "@小爪子"),
        ("a.b", "@axb"),
    ],
)
async def test_part_of_a_longer_name_is_no_mention(name, text):
    assert await outcome(TriggerConfig(mode="mention", mention_name=name), text, **ROOM) == "buffered"


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"mode": "mentoin"}, "mention"),
        ({"mode": "keyword"}, "keywords"),
        ({"mode": "keyword", "keywords": ["ok", ""]}, "keywords"),
        ({"mention_name": " "}, "mention_name"),
        ({"mention_name": "@"}, "mention_name"),
        ({"mention_name": ["Ada"]}, "mention_name"),
        ({"ignore_bot": "false"}, "ignore_bot"),
        ({"allow_from": '["u1"]'}, "allow_from"),
        ({"allow_from": [12345]}, "allow_from"),
        ({"allow_chats": "room"}, "allow_chats"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, named):
    with pytest.raises((TypeError, ValueError), match=named):
        TriggerConfig(**settings)
