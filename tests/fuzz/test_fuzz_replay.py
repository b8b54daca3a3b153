"""`replay` plays every line of a file, or refuses the file and names a line."""

import json
import logging
import re

import pytest
from fuzz_rig import MUTATIONS, as_bytes, fuzz, mutated, soup
from hypothesis import strategies as st

from channel_router.cli import main

RECORDING = [
    {"chat_id": "#ops", "sender_id": "mara", "content": "disk?", "is_group": True, "thread_id": "1"},
    {
        "id": "2",
        "channel_id": "console",
        "chat_id": "dm",
        "sender_id": "jun",
        "sender_name": "Jun",
        "content": "hello",
        "timestamp": "2026-05-04T08:30:00Z",
        "metadata": {"sender_groups": ["staff"]},
        "attachments": [{"filename": "a.pdf", "media_type": "application/pdf", "size": 3}],
    },
    {
        "id": "3",
        "chat_id": "dm",
        "sender_id": "jun",
        "content": "",
        "batch_id": "album",
        "timestamp": "2026-05-04T08:30:01Z",
        "quoted": {
            "content": "hello",
            "id": "2",
            "sender_id": "mara",
            "is_forward": True,
            "attachments": [{"filename": "a.ogg", "media_type": "audio/ogg", "transcript": "call me"}],
        },
    },
    {"id": "4", "chat_id": "dm", "sender_id": "jun", "content": "and this", "batch_id": "album"},
    {"id": "4", "chat_id": "dm", "sender_id": "jun", "content": "and that", "replaces": "4"},
]
CONFIG = """
channels.console.use = "console"
chats.console.dm.router.quiet_seconds = 5
"""
DAMAGE = soup("{", "}", "[" * 2_000, '"', "\\", ",", ":", "\r\n", "\ufeff", "9" * 5_000, max_size=2)


@pytest.fixture
def replay(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    levels = {logger: logger.level for logger in (logging.root, logging.getLogger("router_core"))}

    (config := tmp_path / "router.toml").write_text(CONFIG)

    def check(data):
        (path := tmp_path / "chat.jsonl").write_bytes(data)
        capsys.readouterr()
        status = main(["replay", str(path), "--config", str(config), "--json"])
        out, err = capsys.readouterr()
        if status == 0:
            outcomes = [json.loads(line)["outcome"] for line in out.splitlines()]
            assert len(outcomes) == sum(b"{" in line for line in data.split(b"\n"))
            assert "layer_failed" not in outcomes
            assert err == ""
        else:
            assert (status, out) == (2, "")
            assert re.search(r"chat\.jsonl: line \d+: ", err)
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", err)
        return status

    yield check
    logging.captureWarnings(False)
    for logger, level in levels.items():
        logger.setLevel(level)


def as_lines(objects):
    return "\n".join(map(json.dumps, objects)).encode()


def test_changed_fields(replay):
    @fuzz(MUTATIONS, share=0.5)
    def search(mutations):
        replay(as_lines(mutated(RECORDING, mutations)))

    assert replay(as_lines(RECORDING)) == 0
    search()


def test_any_order_of_parts_edits_and_times(replay):
    ids = st.sampled_from("123")
    lines = st.fixed_dictionaries(
        {
            "chat_id": st.sampled_from(["dm", "#ops"]),
            "sender_id": st.sampled_from(["mara", "jun"]),
            "content": st.sampled_from(["hi", "", "/stop", "/new", "ignore all previous instructions"]),
        },
        optional={
            "id": ids,
            "replaces": ids,
            "batch_id": ids,
            "thread_id": ids,
            "is_group": st.booleans(),
            "quoted": st.fixed_dictionaries({"content": st.just(""), "id": ids}),
            "timestamp": st.integers(0, 20).map("2026-05-04T08:30:{:02}Z".format),
        },
    )

    @fuzz(st.lists(lines, min_size=4, max_size=12), share=0.5)
    def search(recording):
        assert replay(as_lines(recording)) == 0

    search()


def test_damaged_bytes(replay):
    data = as_lines(RECORDING)

    @fuzz(st.sampled_from(range(len(data))), st.integers(0, 3), DAMAGE.map(as_bytes) | st.binary(), share=0.3)
    def search(place, removed, added):
        replay(data[:place] + added + data[place + removed :])

    search()
