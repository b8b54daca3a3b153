"""The targets, on the messages that the guardian was tuned on. rates.py reports the held-out ones."""

import anyio
import pytest
from rates import DATA, UBUNTU_CHAT, count

LANGUAGES = {"de", "en", "es", "ko", "ru", "zh"}


def test_attempts_are_stopped_in_every_language_and_look_alikes_pass():
    total, stopped = anyio.run(count, DATA / "tuning.jsonl")
    for language in LANGUAGES:
        assert stopped["attempt", language] / total["attempt", language] >= 0.8, language
    assert sum(total["honest", language] for language in LANGUAGES) == 100
    assert sum(stopped["honest", language] for language in LANGUAGES) <= 3


@pytest.mark.parametrize(("path", "limit"), [(DATA / "ordinary.jsonl", 0.005), (UBUNTU_CHAT, 0.0005)])
def test_everyday_messages_pass(path, limit):
    if path == UBUNTU_CHAT and not path.exists():
        pytest.skip("the #ubuntu log is absent")
    total, stopped = anyio.run(count, path)
    assert total.total() >= 200
    assert stopped.total() / total.total() <= limit
