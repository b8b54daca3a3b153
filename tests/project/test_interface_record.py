"""The public interface is as interface.toml records it."""

import copy

import interface
import pytest
from manual import ROOT


@pytest.fixture(scope="module")
def current():
    return interface.current()


def test_no_promise_is_broken(current):
    broken, _ = interface.compare(interface.recorded(), current)
    assert not broken, "\n".join(["Broken promises (see Compatibility in CONTRIBUTING.md):", *broken])


def test_every_addition_is_recorded(current):
    _, added = interface.compare(interface.recorded(), current)
    assert not added, "\n".join(
        [f"If these are meant to be public for good, run: {interface.UPDATE}", *added]
    )


def test_the_command_and_the_public_modules_are_documented():
    page = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    assert [text for text in (interface.UPDATE, *interface.MODULES) if f"`{text}`" not in page] == []


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ({"a": {}}, {}, (1, 0)),
        ({"a": {"x": "1"}}, {"a": {}}, (1, 0)),
        ({"a": {"x": "1"}}, {"a": {"x": "2"}}, (1, 0)),
        ({"a": {}}, {"a": {"x": "required, at 1"}}, (1, 0)),
        ({"a": {}}, {"a": {"x": "1"}}, (0, 1)),
        ({}, {"a": {"x": "required"}}, (0, 1)),
    ],
)
def test_breaks_are_told_from_additions(old, new, counts):
    assert tuple(map(len, interface.compare(old, new))) == counts


def test_the_command_records_an_addition_and_refuses_a_break(current, tmp_path, monkeypatch):
    changed = copy.deepcopy(current)
    monkeypatch.setattr(interface, "current", lambda: changed)
    monkeypatch.setattr(interface, "RECORD", tmp_path / "interface.toml")
    interface.RECORD.touch()
    interface.update([])
    assert interface.recorded() == current

    del changed["hook channel.send_message"]["thread_id"]
    with pytest.raises(SystemExit, match="thread_id"):
        interface.update([])
    assert interface.recorded() == current
    interface.update(["--break-promises"])
    assert interface.recorded() == changed
