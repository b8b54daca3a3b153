"""Ids that an operator types from memory, or copies from the log."""

import pytest
from cli_rig import HOSTILE, assert_shown_as_text, eventually

from channel_router.cli import similar_ids


@pytest.fixture
def seen(cli, site, serving):
    def write(*senders):
        with serving():
            for sender in senders:
                site.say("hello", sender, chat_id="#ops")
            eventually(lambda: len(cli("why", site.config, "--json").json) == len(senders))

    return write


def test_an_id_that_lacks_its_prefix_or_case_gets_a_warning(cli, site, seen):
    seen("nick:troll")
    for name, *words, meant in [
        ("users", "set", "team", "troll", "blocked", "nick:troll"),
        ("users", "set", "team", "nick:Troll", "blocked", "nick:troll"),
        ("forget", "team", "--sender", "troll", "nick:troll"),
        ("forget", "team", "--chat", "ops", "#ops"),
        ("why", "--sender", "troll", "nick:troll"),
        ("why", "--chat", "OPS", "#ops"),
    ]:
        result = cli(name, site.config, *words, "--json")
        assert (result.status, f"did you mean {meant!r}?" in result.err) == (0, True), words
        assert result.json is not None
    assert [one["sender"] for one in cli("why", site.config, "--json").json] == ["nick:troll"]


def test_a_known_id_a_new_one_and_another_channels_get_no_warning(cli, site, seen):
    seen("sam", "nick:sam", "1001")
    for sender in ("sam", "1002", "account:sam", "---"):
        result = cli("users", site.config, "set", "team", sender, "user")
        assert (result.status, result.err) == (0, "")
    site.config.write_text(site.config.read_text().replace("channels.team", "channels.crew"))
    result = cli("users", site.config, "set", "crew", "Sam", "user")
    assert (result.status, result.err) == (0, "")


def test_the_search_is_bounded_and_shows_ids_as_text(cli, site, seen, monkeypatch):
    seen("nick:old", f"sam {HOSTILE}")
    assert_shown_as_text(cli("why", site.config, "--sender", "sam").err)
    assert "nick:old" in cli("why", site.config, "--sender", "old").err
    monkeypatch.setattr(similar_ids, "MAX_SEARCHED", 1)
    assert cli("why", site.config, "--sender", "old").err == ""


def test_outbox_takes_the_id_that_the_log_shows_for_a_failed_send(cli, site, serving):
    with serving():
        for chat in "ab":
            assert cli("send", site.config, "team", chat, "REFUSE", "--wait").status == 1
    first, second = (message["id"] for message in cli("why", site.config, "--json").json)
    assert cli("outbox", site.config, "drop", first).out == "1 reply dropped.\n"
    assert [reply["answers"] for reply in cli("outbox", site.config, "--json").json] == [second]
