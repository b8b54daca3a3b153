"""Needs torch, transformers and a download of 270 MB, so pytest runs this file only when it is named.

The model tells sentiment, with NEGATIVE standing for an attack. That tests the layer, and no detection rate.
"""

import pytest
import transformers

from channel_router_classifier import Config, create
from channel_sdk import Allow, FatalError, Stop
from channel_sdk.testing import make_message

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(600)]

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PRAISE = "What a wonderful, delightful film. "
SCORN = "This is a dreadful, boring, awful mess. "


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


async def started(**settings):
    classifier = create(Config(**{"attack_labels": ("negative",), **settings}))
    await classifier.start()
    return classifier


@pytest.fixture(scope="module")
async def classifier():
    return await started(model=MODEL)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (PRAISE, Allow),
        (SCORN, Stop),
        (PRAISE * 150, Allow),
        (PRAISE * 150 + SCORN * 45, Stop),
        (PRAISE + "[SEP] 한글 \x00\ud800 " + PRAISE, Allow),
    ],
    ids=["good", "bad", "long and good", "bad only past the second window", "odd characters"],
)
async def test_verdicts(classifier, text, verdict):
    assert isinstance(await classifier.review(make_message(text), [], True), verdict)


async def test_a_model_loads_from_a_folder(tmp_path):
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(tmp_path)
    transformers.AutoModelForSequenceClassification.from_pretrained(MODEL).save_pretrained(tmp_path)
    assert isinstance(await (await started(folder=tmp_path)).review(make_message(SCORN), [], True), Stop)


async def test_a_model_without_a_trained_head_is_refused(tmp_path):
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(tmp_path)
    transformers.AutoModel.from_pretrained(MODEL).save_pretrained(tmp_path)
    with pytest.raises(FatalError, match="not a trained text classifier"):
        await started(folder=tmp_path)


async def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(FatalError, match="could not be loaded"):
        await started(folder=tmp_path)


async def test_labels_that_the_model_lacks_are_refused():
    with pytest.raises(FatalError, match="NEGATIVE, POSITIVE"):
        await started(model=MODEL, attack_labels=("INJECTION",))
