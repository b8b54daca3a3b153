import functools

import pytest

from channel_router_guardian import _scoring

shared_lexicon = functools.cache(_scoring.Lexicon)


@pytest.fixture(scope="module", autouse=True)
def one_lexicon():
    """Building the guardian's lexicon is most of a router's start, and it depends on no setting."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_scoring, "Lexicon", shared_lexicon)
        yield
