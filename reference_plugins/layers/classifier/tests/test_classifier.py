"""The layer around a fake model. `real_classifier.py` tests the real thing."""

import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from channel_router_classifier import Config, create
from channel_sdk import Allow, FatalError, Quote, Stop
from channel_sdk.testing import LayerConformance, make_message

pytestmark = pytest.mark.anyio

MODULE = "channel_router_classifier._model"


class FakeModel:
    """Each line is a window, and one that reads `score 0.7` scores that."""

    def __init__(self, source, attack_labels):
        assert threading.current_thread() is not threading.main_thread()

    def windows(self, text):
        assert threading.current_thread() is not threading.main_thread()
        return text.splitlines()

    def score(self, window):
        assert threading.current_thread() is not threading.main_thread()
        return float(window.split()[1]) if window.startswith("score ") else 0.0


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def fake_model(monkeypatch):
    monkeypatch.setitem(sys.modules, MODULE, SimpleNamespace(Model=FakeModel))


async def started(**settings):
    classifier = create(Config(**settings))
    await classifier.start()
    return classifier


class TestConformance(LayerConformance):
    plugin = "classifier"
    samples = ("score 0.9",)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [("score 0.69", Allow), ("score 0.7", Stop), ("score nan", Stop), ("fine\n" * 50 + "score 1", Stop)],
)
async def test_the_worst_window_decides(text, verdict):
    classifier = await started(threshold=0.7)
    assert isinstance(await classifier.review(make_message(text), [], True), verdict)


async def test_only_triggers_spend_the_budget_and_past_it_they_are_stopped():
    classifier = await started(budget=1)
    assert await classifier.review(make_message(), [], False) == Allow()
    assert await classifier.review(make_message(), [], True) == Allow()
    assert "budget" in (await classifier.review(make_message(), [], True)).reason


@pytest.mark.parametrize("line", [make_message("score 1"), make_message("look", quoted=Quote("score 1"))])
async def test_guilty_context_is_dropped(line):
    context = [line]
    assert (await (await started()).review(make_message(), context, True)).drop_context == context


async def test_without_torch_the_error_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, MODULE)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(FatalError, match="install torch"):
        await started()


async def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FatalError, match="absent does not exist"):
        await started(folder=tmp_path / "absent")


def test_a_model_and_a_folder_together_are_refused():
    with pytest.raises(ValueError, match="either"):
        Config(model="a/b", folder=Path("c"))
