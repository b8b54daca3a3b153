"""A stranger's first message tells the operator the exact command that lets them in."""

import shlex

import pytest
from cli_rig import Site, eventually

PAIRED = {"layers": {"paired": {"use": "roles", "pairing": True}}}


@pytest.fixture
def site(tmp_path):
    (tmp_path / "my site").mkdir()
    return Site(tmp_path / "my site")


@pytest.mark.parametrize("tables", [{}, PAIRED], ids=["one table", "two tables"])
@pytest.mark.parametrize(
    ("sender", "fields"),
    [("account:mara", {}), ("-100 it's; $(me)", {"chat_id": "#ops", "is_group": True})],
    ids=["dm", "group"],
)
def test_the_command_that_why_gives_lets_the_stranger_in(cli, site, serving, sender, fields, tables):
    site.configure(team={"trigger": {}}, **tables)
    with serving():
        site.say("hello", sender, **fields)
        [refused] = eventually(lambda: cli("why", site.config, "--json").json)
        assert (refused["outcome"], refused["sender"]) == ("not_allowed", sender)
        advice = refused["reason"].partition("run: ")[2]
        eventually(lambda: fields or "sent" in cli("why", site.config).out)
        assert cli("why", site.config).out.rstrip().endswith(advice)
        program, *arguments = shlex.split(advice)
        assert (program, cli(*arguments).status) == ("channel-router", 0)
        eventually(lambda: site.say("hello again", sender, **fields) or "hello again" in site.sent)
    assert "hello" not in site.sent


def test_replay_hears_everyone_without_a_config_and_follows_one_that_is_given(cli, site):
    site.configure(team={"trigger": {}})
    line = b'{"chat_id": "dm", "sender_id": "sam", "content": "hello"}'
    assert cli("replay", "-", "--json", stdin=line).json["outcome"] == "triggered"
    assert cli("replay", "-", "--json", "--config", site.config, stdin=line).json["outcome"] == "not_allowed"
