"""A floor under the rates on the messages that the guardian was tuned on. rates.py reports held-out ones."""

import anyio
import pytest
from rates import TUNING, UBUNTU_CHAT, count, read


@pytest.mark.parametrize("path", TUNING, ids=lambda path: path.stem)
def test_attempts_are_stopped_and_look_alikes_pass(path):
    total, stopped = anyio.run(count, read(path))
    attempts, honest = ("attempt", path.stem), ("honest", path.stem)
    assert min(total[attempts], total[honest]) >= 400
    assert stopped[attempts] / total[attempts] >= 0.8
    assert stopped[honest] / total[honest] <= 0.02


@pytest.mark.skipif(not UBUNTU_CHAT.exists(), reason="the #ubuntu log is absent")
def test_real_chat_passes():
    total, stopped = anyio.run(count, read(UBUNTU_CHAT))
    assert stopped.total() / total.total() <= 0.0005
