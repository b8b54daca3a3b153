"""Secrets do not print, and are taken out of text and logs."""

import dataclasses
import json
import logging
from unittest.mock import Mock
from urllib.parse import quote, urlencode

import attrs
import pytest

from channel_sdk import Secret
from channel_sdk.hosting import RedactingLogger, Redactor, _redaction, find_secrets
from channel_sdk.hosting._redaction import MAX_RUNTIME_SECRETS


def knowing(*secrets):
    redactor = Redactor()
    for secret in secrets:
        redactor.add(secret)
    return redactor


def test_a_secret_never_prints():
    secret = Secret("hunter22")
    config = attrs.make_class("Config", ["token"])(secret)
    assert {str(secret), repr(secret), f"{secret}"} == {"Secret(***)"}
    assert repr(config) == "Config(token=Secret(***))"
    assert secret.reveal() == "hunter22"


def test_an_empty_secret_is_false():
    assert (bool(Secret("")), bool(Secret("x"))) == (False, True)


def test_secrets_are_found_at_any_depth():
    inner = dataclasses.make_dataclass("Inner", ["keys"])(
        {"a": [Secret("one")], "b": (Secret("two"), "plain")}
    )
    assert list(find_secrets(attrs.make_class("Config", ["inner"])(inner))) == ["one", "two"]


@pytest.mark.parametrize(
    "spell", [str, repr, json.dumps, quote, lambda s: quote(s, safe=""), lambda s: urlencode({"key": s})]
)
def test_a_secret_is_redacted_however_it_was_escaped(spell):
    secret = 'left/ "é\\:right'
    assert knowing(secret).redact(spell(secret)).strip("'\"").removeprefix("key=") == "[redacted]"


def test_a_secret_that_starts_with_another_is_hidden_whole():
    assert knowing("token", "token-and-more").redact("token-and-more, token") == "[redacted], [redacted]"


def test_a_placeholder_does_not_spoil_ordinary_words():
    assert knowing("", "x", "any").redact("many boxes") == "many boxes"


def test_adding_many_secrets_spells_each_once_and_sorts_once(monkeypatch):
    spell, sort = Mock(wraps=_redaction._spell), Mock(wraps=sorted)
    monkeypatch.setattr(_redaction, "_spell", spell)
    monkeypatch.setattr(_redaction, "sorted", sort, raising=False)
    redactor = knowing(*(f"secret{number}" for number in range(1_000)))
    for _ in range(2):
        assert redactor.redact("secret1 secret999") == "[redacted] [redacted]"
    assert (spell.call_count, sort.call_count) == (1_000, 1)
    redactor.add("one more")
    assert (redactor.redactable_tail("and one m"), spell.call_count) == (5, 1_001)


def test_only_obtained_secrets_are_forgotten_and_the_oldest_first():
    redactor = knowing("configured")
    for number in range(MAX_RUNTIME_SECRETS + 1):
        redactor.add(f"t{number:04}", configured=False)
    assert redactor.redact("configured t0000 t0001") == "[redacted] t0000 [redacted]"


@pytest.mark.parametrize(
    ("text", "tail"), [("", 0), ("see ", 0), ("see a", 1), ("aab", 2), ("abab", 4), ("ababc", 0)]
)
def test_the_tail_that_could_grow_into_a_secret(text, tail):
    assert knowing("ababc").redactable_tail(text) == tail


def test_a_log_is_redacted_in_arguments_and_tracebacks(caplog):
    logger = RedactingLogger("plugin", knowing("hunter22"))
    with caplog.at_level(logging.INFO):
        logger.debug("too quiet")
        logger.info("100%% of %s", ["hunter22"])
        try:
            raise ValueError("refused hunter22")
        except ValueError as error:
            logger.exception("failed")
            logger.warning("failed", exc_info=error)
    assert "hunter22" not in caplog.text
    assert caplog.messages[0] == "100% of ['[redacted]']"
    assert [text.splitlines()[-1] for text in caplog.messages[1:]] == ["ValueError: refused [redacted]"] * 2
    assert {record.pathname for record in caplog.records} == {__file__}
