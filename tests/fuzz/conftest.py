import sys
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal

# Each channel's tests have the fake of its platform.
sys.path += map(str, Path(__file__).parents[2].glob("reference_plugins/channels/*/tests"))
pytest.register_assert_rewrite("fuzz_rig")


@pytest.fixture(scope="module")
def portal():
    """An event loop that outlasts an example, since Hypothesis itself is synchronous."""
    with start_blocking_portal() as portal:
        yield portal
