import pytest

from channel_sdk import ReplyLimits, hookimpl
from router_core import DEFAULT_MAX_LENGTHS, ConfigError, ReplyConfig
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio

TABLE = {
    "discord": 2_000,
    "telegram": 4_096,
    "slack": 4_000,
    "qqbot": 2_000,
    "line": 5_000,
    "email": 100_000,
    "whatsapp": 65_000,
    "matrix": 65_536,
    "msteams": 28_000,
    "mattermost": 16_383,
    "twitch": 500,
    "irc": 512,
}


class Knowing(FakeChannel):
    """It learns its limit while it runs."""

    def __init__(self, own, declared):
        super().__init__(max_message_length=declared)
        self.own = own

    @hookimpl
    async def reply_limits(self):
        if isinstance(self.own, Exception):
            raise self.own
        return ReplyLimits(max_message_length=self.own)


async def limit_of(chat, above=5_000):
    async with chat:
        await chat.router.send_response("test", "chat", "x" * (above + 1))
    return len(chat.channel.texts[0])


def test_the_table_has_twelve_limits():
    assert DEFAULT_MAX_LENGTHS == TABLE


@pytest.mark.parametrize(("plugin_type", "limit"), [*TABLE.items(), ("pager", 2_000)])
async def test_a_plugin_that_declares_nothing_gets_its_types_limit(plugin_type, limit):
    assert await limit_of(Harness(plugin_type=plugin_type), above=limit) == limit


@pytest.mark.parametrize(
    ("own", "declared", "setting", "by_type", "expected"),
    [
        pytest.param(None, 900, None, None, 900, id="the manifest wins over the table"),
        pytest.param(400, 900, None, None, 400, id="the running channel wins over its manifest"),
        pytest.param(950, None, None, None, 950, id="the running channel wins over the table"),
        pytest.param(RuntimeError(), 900, None, None, 900, id="if it fails to say, the manifest holds"),
        pytest.param(None, 900, 300, None, 300, id="the setting lowers"),
        pytest.param(400, 900, None, 200, 200, id="set_max_length lowers"),
        pytest.param(None, 900, 3_000, None, 900, id="the setting cannot raise"),
        pytest.param(400, 900, None, 3_000, 400, id="set_max_length cannot raise"),
        pytest.param(None, 900, 300, 200, 300, id="the setting goes before set_max_length"),
        pytest.param(None, None, 3_000, None, 3_000, id="with nothing declared, the setting holds"),
        pytest.param(None, None, None, 3_000, 3_000, id="with nothing declared, set_max_length holds"),
    ],
)
async def test_which_limit_holds(own, declared, setting, by_type, expected):
    reply = ReplyConfig(max_message_length=setting)
    chat = Harness(channel=Knowing(own, declared), plugin_type="irc", reply=reply)
    if by_type:
        chat.router.set_max_length("irc", by_type)
    assert await limit_of(chat) == expected


async def test_the_running_channels_figure_may_be_above_its_manifests():
    class Roomy(Knowing):
        @hookimpl
        async def send_message(self, text):
            lengths.append(len(text))

    lengths = []
    async with Harness("x" * 1_000, channel=Roomy(950, 900)) as chat:
        await chat.say("hello")
    assert lengths == [950, 50]


async def test_set_max_length_leaves_other_types_alone():
    chat = Harness(plugin_type="irc")
    chat.router.set_max_length("twitch", 100)
    assert await limit_of(chat) == 512


@pytest.mark.parametrize("limit", [0, -1, 1.5, "300", True])
async def test_a_limit_is_a_whole_number_above_zero(limit):
    with pytest.raises(ConfigError, match="whole number above zero"):
        Harness().router.set_max_length("irc", limit)
