import asyncio

import pytest

from channel_router_roles import Config, audit_setup, create, describe_chat_commands, describe_verbs
from channel_sdk import Allow, Audit, ChannelPolicy, Role, Stop, TemporaryError, UsageError
from channel_sdk.testing import FakeHost, LayerConformance, make_message

pytestmark = pytest.mark.anyio
PAIRING = Config(pairing=True, admins={"channel": ["boss"]})


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def host():
    return FakeHost()


class TestConformance(LayerConformance):
    plugin = "roles"


async def check(layer, will_trigger=True, **fields):
    """Ask both hooks as the router does, on a channel whose allow_from is "*"."""
    message = make_message(**fields)
    verdict = await layer.admit(message, ChannelPolicy(message.channel_id, "fake", ["*"]), will_trigger)
    return verdict if isinstance(verdict, Stop) else await layer.check_permission(message, will_trigger)


def is_silent_stranger(verdict):
    return isinstance(verdict, Stop) and verdict.reply is None and not verdict.is_block


async def users(host, action, *values, config=PAIRING):
    """Run the verb as the command does: on another instance, which shares only the store."""
    elsewhere = FakeHost(time=host.time)
    elsewhere.storage = host.storage
    parameters = next(known.parameters for known in describe_verbs()[0].actions if known.name == action)
    return await create(config, elsewhere).run_verb(action, dict(zip(parameters, values, strict=True)))


async def command(layer, line):
    name, _, arguments = line.partition(" ")
    return await layer.run_chat_command(name, arguments, make_message(sender_id="boss"))


async def code_for(layer, **fields):
    return (await check(layer, **fields)).reply.split()[-1]


@pytest.mark.parametrize("line", ["block {}", "role {} blocked"])
async def test_an_admin_is_told_of_an_id_that_no_recent_sender_has(host, line):
    layer = create(Config(), host)
    await check(layer, sender_id="nick:jun")
    await check(layer, sender_id="jun", channel_id="other")
    assert "But no recent sender has that id" in await command(layer, line.format("jun"))
    assert await command(layer, line.format("nick:jun")) == "nick:jun now has the role blocked on channel."
    assert (await check(layer, sender_id="jun")).is_block  # it may be a real id of someone who is silent


async def test_a_role_belongs_to_a_sender_on_one_channel(host):
    layer = create(Config(admins={"channel": ["sender"]}), host)
    assert await check(layer) == Allow(role="admin")
    assert await check(layer, channel_id="other") == Allow(role="user")
    assert await check(layer, sender_id="other", sender_name="sender") == Allow(role="user")


async def test_a_change_from_the_command_line_holds_within_a_second(host):
    layer = create(Config(), host)
    await check(layer)
    await users(host, "set", "channel", "sender", "blocked")
    host.advance(1)
    await check(layer, sender_id="other")
    assert host.forgotten_senders == [("channel", "sender")]
    assert isinstance(await check(layer), Stop)
    await users(host, "remove", "channel", "sender")
    host.advance(-60)
    assert await check(layer) == Allow(role="user")


async def test_the_store_is_asked_only_once_the_cache_is_old_and_then_must_answer(host):
    layer = create(Config(), host)
    await check(layer)
    host.storage.failing = True
    assert await check(layer) == Allow(role="user")
    host.advance(1)
    for _ in range(2):
        with pytest.raises(TemporaryError):
            await check(layer)


async def test_the_configuration_wins_over_the_store(host):
    await users(host, "set", "channel", "boss", "blocked", config=Config())
    await users(host, "set", "channel", "jun", "admin")
    assert await check(create(PAIRING, host), sender_id="boss") == Allow(role="admin")
    assert await users(host, "list") == [
        {"channel": "channel", "sender": "boss", "role": "admin", "source": "config"},
        {"channel": "channel", "sender": "jun", "role": "admin", "source": "stored"},
    ]


async def test_the_blocked_are_told_once_an_hour_and_only_when_it_is_sent(host):
    config = Config(blocked={"channel": ["sender"]})
    layer = create(config, host)
    assert (await check(layer, will_trigger=False)).reply is None
    assert (await check(layer, is_bot=True)).reply is None
    at_once = await asyncio.gather(*(check(layer, chat_id=chat) for chat in "abc"))
    assert [verdict.reply for verdict in at_once if verdict.reply] == ["You have been blocked"]
    host.advance(3599)
    assert (await check(create(config, host))).reply is None
    host.advance(2)
    assert (await check(layer)).reply == "You have been blocked"


async def test_a_stranger_is_let_in_by_approving_the_code(host):
    layer = create(PAIRING, host)
    code = await code_for(layer, sender_name="Jun\x1b\n")
    assert isinstance(await check(layer, content=code), Stop)
    assert await users(host, "pending") == [
        {"code": code, "channel": "channel", "sender": "sender", "name": "Jun", "minutes_left": 60}
    ]
    await users(host, "approve", code.lower())
    host.advance(1)
    assert await check(layer, is_group=True) == Allow(role="user")
    assert await users(host, "pending") == []
    await users(host, "remove", "channel", "sender")
    host.advance(1)
    assert is_silent_stranger(await check(layer, is_group=True))
    assert host.forgotten_senders == []


async def test_a_role_that_is_removed_while_the_message_passes_the_stages_is_gone(host):
    assert isinstance(await create(PAIRING, host).check_permission(make_message(), True), Stop)


async def test_who_was_blocked_while_the_router_was_down_is_forgotten_at_its_first_message(host):
    await users(host, "set", "channel", "jun", "blocked")
    await check(create(Config(blocked={"other": ["sam"]}, admins={"channel": ["boss"]}), host))
    assert sorted(host.forgotten_senders) == [("channel", "jun"), ("other", "sam")]


@pytest.mark.parametrize(("later", "forgotten"), [("blocked", [("channel", "jun")]), ("user", [])])
async def test_a_node_that_takes_a_channel_over_erases_only_who_is_still_blocked(host, later, forgotten):
    layer, host.forget_sender = create(Config(), host), lambda *_: False
    await users(host, "set", "channel", "jun", "blocked")
    await check(layer)
    await users(host, "set", "channel", "jun", later)
    del host.forget_sender
    host.advance(1)
    await check(layer)
    assert host.forgotten_senders == forgotten


async def test_a_code_is_told_three_times_and_lasts_an_hour(host):
    layer = create(PAIRING, host)
    (code,) = {await code_for(layer) for _ in range(2)}
    host.advance(3000)
    assert await code_for(layer) == code
    assert (await check(layer)).reply is None
    host.advance(601)
    with pytest.raises(UsageError, match="expired"):
        await users(host, "approve", code)
    assert await code_for(layer) != code


@pytest.mark.parametrize(
    "fields", [{"is_bot": True}, {"is_from_me": True}, {"is_group": True}, {"will_trigger": False}]
)
async def test_only_a_persons_dm_gets_a_code(host, fields):
    assert is_silent_stranger(await check(create(PAIRING, host), **fields))
    assert await users(host, "pending") == []


async def test_waiting_requests_are_bounded_for_each_channel(host):
    layer = create(PAIRING, host)
    verdicts = await asyncio.gather(*(check(layer, sender_id=str(n)) for n in range(110)))
    assert sum(bool(verdict.reply) for verdict in verdicts) == 100
    assert (await check(layer, channel_id="other")).reply
    assert (await command(layer, "pending")).endswith("and 50 more, which `channel-router users` shows")


async def test_an_admins_commands_hold_at_once(host):
    layer = create(Config(), host)
    assert {known.role for known in describe_chat_commands()} == {Role.ADMIN}
    assert await command(layer, "roles") == "Nobody."
    await command(layer, "block sender")
    assert host.forgotten_senders == [("channel", "sender")]
    assert isinstance(await check(layer), Stop)
    await command(layer, "unblock sender")
    assert await check(layer) == Allow(role="user")
    await command(layer, "role sender admin")
    assert await check(layer) == Allow(role="admin")
    assert await command(layer, "roles") == "sender: admin (stored)"


async def test_an_admin_reaches_only_their_own_channel(host):
    layer = create(PAIRING, host)
    here, there = await code_for(layer), await code_for(layer, channel_id="other")
    await users(host, "set", "other", "jun", "user")
    assert await command(layer, "pending") == f"{here}: sender"
    assert await command(layer, "roles") == "boss: admin (config)"
    with pytest.raises(UsageError):
        await command(layer, f"approve {there}")
    await command(layer, f"deny {here}")
    assert (await check(layer)).reply == "You have been blocked"


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("role jun", "takes SENDER admin"),
        ("block", "takes SENDER"),
        ("roles all", "no arguments"),
        ("role jun king", "not a role"),
        ("block boss", "your own role"),
        ("block *", "one sender's id"),
        ("block mara", "The configuration makes"),
        ("unblock jun", "not blocked"),
    ],
)
async def test_a_wrong_command_changes_nothing(host, line, error):
    with pytest.raises(UsageError, match=error):
        await command(create(Config(admins={"channel": ["mara"]}), host), line)
    assert await users(host, "list", config=Config()) == []


async def test_removing_a_role_that_is_not_there_is_an_error(host):
    with pytest.raises(UsageError, match="no stored role"):
        await users(host, "remove", "channel", "jun")


def test_the_audit_weighs_roles_against_allow_from():
    open_channel, closed = ChannelPolicy("channel", "irc", ["*"]), ChannelPolicy("channel", "irc", ["jun"])
    assert audit_setup(Config(), open_channel) == Audit()
    assert audit_setup(Config(), ChannelPolicy("channel", "irc", allow_chats=["*"])) == Audit()
    assert audit_setup(Config(), ChannelPolicy("channel", "irc")) == Audit(keeps_strangers_out=True)
    assert audit_setup(PAIRING, open_channel) == Audit(keeps_strangers_out=True)
    assert "allow_from" in audit_setup(PAIRING, closed).errors[0]
    (warning,) = audit_setup(Config(admins={"channel": ["boss", "jun"]}), closed).warnings
    assert "'boss'" in warning


@pytest.mark.parametrize(("blocked", "error"), [("jun", "both admin and blocked"), ("*", "match nobody")])
def test_a_configuration_that_cannot_hold_is_refused(blocked, error):
    with pytest.raises(ValueError, match=error):
        Config(admins={"channel": ["jun"]}, blocked={"channel": [blocked]})


def test_roles_under_a_misspelt_channel_are_a_mistake():
    channel = ChannelPolicy("team", "irc", ["*"], channel_ids={"team", "mail"})
    assert audit_setup(Config(blocked={"team": ["jun"], "mail": ["jun"]}), channel) == Audit()
    (error,) = audit_setup(Config(blocked={"teem": ["jun"]}), channel).errors
    assert "'teem'" in error


async def test_messages_that_wait_for_a_slow_store_share_one_read(host, monkeypatch):
    layer, reads = create(Config(), host), []

    async def slow_get(_, key):
        reads.append(key)
        await asyncio.sleep(0)
        host.advance(1)

    monkeypatch.setattr(type(host.storage), "get", slow_get)
    verdicts = await asyncio.gather(*(layer.check_permission(make_message(), True) for _ in range(50)))
    assert verdicts == [Allow(role=Role.USER)] * 50
    assert len(reads) == 1


async def test_looking_up_the_author_of_a_quote_changes_and_logs_nothing(host, caplog):
    caplog.set_level("DEBUG", host.logger.name)
    layer = create(Config(pairing=True, blocked={"channel": ["eve"]}), host)
    assert await layer.check_permission(make_message(sender_id="stranger"), True, "quote") == Allow()
    blocked = await layer.check_permission(make_message(sender_id="eve"), True, "quote")
    assert (blocked.is_block, blocked.reply) == (True, None)
    assert await host.storage.items() == {}
    assert caplog.messages == []
    await check(layer, sender_id="stranger")
    assert caplog.messages


@pytest.mark.parametrize("whom", [("sender", None), (None, "chat")])
async def test_forget_erases_a_pairing_request_with_its_name(host, whom):
    layer = create(PAIRING, host)
    code = await code_for(layer, sender_name="Mara")
    await code_for(layer, sender_id="other", chat_id="other")
    await code_for(layer, channel_id="other")
    assert [await layer.forget("channel", *whom) for _ in range(2)] == ["erased the pairing request", None]
    left = {(row["channel"], row["sender"]) for row in await users(host, "pending")}
    assert left == {("channel", "other"), ("other", "sender")}
    assert "Mara" not in str(await host.storage.items())
    with pytest.raises(UsageError, match="No waiting request"):
        await users(host, "approve", code)


async def test_forget_leaves_roles_and_blocks_and_says_so(host):
    layer = create(PAIRING, host)
    await users(host, "set", "channel", "sender", "blocked")
    await users(host, "set", "channel", "jun", "user")
    words = [
        await layer.forget("channel", sender_id, None) for sender_id in ("sender", "boss", "jun", "nobody")
    ]
    assert words == ["the block stays", "the role admin stays", "the role user stays", None]
    assert await layer.forget("other", "sender", None) is None
    assert (await check(create(PAIRING, host))).is_block
