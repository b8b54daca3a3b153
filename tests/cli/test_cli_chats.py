"""The command with `[chats…]` tables, and `why` with conversations."""

from cli_rig import HOSTILE, assert_shown_as_text, eventually

AGENTS = {"main": {"use": "echo"}, "slow": {"use": "patient", "folder": "."}}


def chats(**own):
    return {"chats": {"team": {"#ops": own}}}


def test_check_shows_what_differs_in_each_chat(cli, site):
    own = {
        "agent": "slow",
        "trigger": {"mode": "all", "allow_from": ["mara", "jun"]},
        "security": {"prompt_guardian": ["moody"]},
        "reply": {"max_pieces": 2},
        "router": {"quiet_seconds": 1.5},
    }
    tables = {"team": {"#ops": own, "a.b": {"trigger": {"mode": "mention"}}}}
    site.configure(team={"agent": "main"}, agents=AGENTS, chats=tables)
    assert cli("check", site.config).out.splitlines() == [
        '[chats.team."#ops"] has its own rules:',
        '  agent = "slow" (channel: "main")',
        '  trigger.mode = "all" (channel: "mention")',
        '  security.prompt_guardian = ["moody"] (channel: ["guardian"])',
        "  reply.max_pieces = 2 (channel: not set)",
        "  router.quiet_seconds = 1.5 (channel: 0.0)",
        '[chats.team."a.b"] has the same rules as its channel.',
        f"{site.config} is valid. Channels: team.",
    ]
    assert {"ok       agent slow", "ok       layer moody"} < {
        *cli("check", site.config, "--connect").out.splitlines()
    }


def test_check_shows_a_chats_keys_as_text_and_without_secrets(cli, site):
    site.configure(team={"token": "hunter2-key"}, **chats(trigger={"keywords": ["hunter2-key", HOSTILE]}))
    shown = cli("check", site.config).out
    assert '["[redacted]", ' in shown
    assert shown.replace("\n", "").isprintable()


def test_check_lists_all_of_a_chats_errors_at_once(cli, site):
    security = {"sanitizer": ["sanitiser"], "rate_limiter": ["roles"], "user_permissions": ["paired"]}
    tables = chats(agent="mian", trigger={"mode": "al"}, security=security, router={"drain_seconds": 1})
    tables["chats"]["taem"] = {"x": {}}
    site.configure(layers={"paired": {"use": "roles", "pairing": True}}, **tables)
    lines = cli("check", site.config).error.splitlines()
    found = dict(line.removeprefix(f"{site.config}: ").split(": ", 1) for line in lines)
    expected = {
        "chats.taem": "did you mean 'team'?",
        'chats.team."#ops".agent': "did you mean 'main'?",
        'chats.team."#ops".trigger.mode': "did you mean 'all'?",
        'chats.team."#ops".router.drain_seconds': "holds for a whole channel",
        'chats.team."#ops".security.sanitizer': "did you mean 'sanitizer'?",
        'chats.team."#ops".security.rate_limiter': "has no hook check_rate",
        'chats.team."#ops"': "pairing stands in place of allow_from",
    }
    assert (found.keys(), len(lines)) == (expected.keys(), len(expected))
    assert all(text in found[key] for key, text in expected.items()), found


def test_a_layer_that_only_a_chat_lists_has_its_subcommand_and_its_leftovers(cli, site):
    tables = {"security": {"user_permissions": []}} | chats(security={"user_permissions": ["roles"]})
    site.configure(channels={name: {"use": "spool"} for name in ("team", "old")}, **tables)
    assert cli("users", site.config, "set", "old", "sam", "blocked").status == 0
    site.configure(**tables)
    assert [one["channel"] for one in cli("leftovers", site.config, "--json").json] == ["old"]


def test_sighup_gives_a_chat_its_own_rules_and_takes_them_away(cli, site, start):
    def say(text, chat_id):
        site.say(text, chat_id=chat_id, is_group=True, id=text)

        def decided():
            return [one for one in cli("why", site.config, "--json").json if one["message_id"] == text]

        [message] = eventually(decided)
        return message["outcome"], message["has_own_rules"]

    service = start()
    service.logged("running")
    site.configure(**chats(trigger={"mode": "al"}))
    service.reload("the old configuration stays in force")
    service.logged('chats.team."#ops".trigger.mode')
    assert say("before", "#ops") == ("buffered", False)
    site.configure(**chats(trigger={"mode": "all"}, security={"prompt_guardian": ["moody"]}))
    service.reload()
    assert say("here", "#ops") == ("triggered", True)
    assert say("no", "#ops") == ("deflected", True)
    assert say("elsewhere", "#dev") == ("buffered", False)
    site.configure()
    service.reload()
    assert say("after", "#ops") == ("buffered", False)
    service.stop()
    assert (site.sent[0], site.life) == ("here", ["start", "stop"])
    assert cli("why", site.config).out.count("by this chat's own rules") == 2


def test_why_shows_a_merged_messages_turn_and_what_an_edit_replaces(cli, site, serving):
    def why(*options):
        return cli("why", site.config, "--json", *options).json

    site.configure(agents={"main": AGENTS["slow"]}, router={"when_busy": "collect"})
    with serving():
        site.say("one")
        eventually((site.folder / "thinking").exists)
        site.say("two")
        site.say("tree", id=HOSTILE)
        site.say("three", replaces=HOSTILE)
        eventually(lambda: len(why()) == 4)
        assert "turn not ended" in cli("why", site.config, "--outcome", "merged").out
        (site.folder / "go").touch()
        eventually(lambda: why()[1]["sends"])
    _, second, merged, edit = why()
    assert (merged["merged_into"], merged["turn"]["result"]) == (second["id"], "replied")
    assert merged["sends"] == second["sends"]
    assert why("--id", merged["id"]) == why("--outcome", "merged") == why("--limit", "2")[:1] == [merged]
    assert (edit["outcome"], edit["replaces"], edit["turn"]) == ("edited", HOSTILE, None)
    shown = cli("why", site.config).out
    assert f"joins the turn of {second['id']}; turn replied; 1 piece sent" in shown
    assert_shown_as_text(shown.partition("edits message")[2])
