"""Every check can fail, and says what is broken and how to fix it."""

import re

import kit_conversation_faults  # noqa: F401  (it adds to FAULTS)
import kit_more_faults  # noqa: F401  (it adds to FAULTS)
import kit_operator_faults  # noqa: F401  (it adds to FAULTS)
import kit_tool_faults  # noqa: F401  (it adds to FAULTS)
import pytest
from kit_faults import FAULTS
from kit_plugins import (
    Agent,
    AgentSuite,
    Layer,
    LayerSuite,
    SocketPager,
    SocketSuite,
    WebhookPager,
    WebhookSuite,
)

from channel_sdk.testing import AgentConformance, BrokenPromise, ChannelConformance, LayerConformance

pytestmark = pytest.mark.anyio
SUITES = {SocketPager: SocketSuite, WebhookPager: WebhookSuite, Layer: LayerSuite, Agent: AgentSuite}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def suite_of(plugin):
    return next(suite for base, suite in SUITES.items() if issubclass(plugin, base))


@pytest.mark.parametrize(
    ("plugin", "check", "found", "arguments"), FAULTS, ids=[f"{f[1]}-{f[0].__name__}" for f in FAULTS]
)
async def test_fault_is_caught(plugin, check, found, arguments):
    # Some faults show only as a wait that runs out. A slow machine runs out elsewhere first, and gets longer.
    for patience in (0.2, 2, 20):
        suite = type("Suite", (suite_of(plugin),), {"plugin": plugin.module(), "patience": patience})()
        with pytest.raises(BrokenPromise) as failure:
            await getattr(suite, check)(*arguments)
        if re.search(found, str(failure.value)):
            break
    failure.match(rf"(?s)^\S.+\.\nFound: .*{found}.*\nFix: \S.+\.$")


@pytest.mark.parametrize("suite", [ChannelConformance, LayerConformance, AgentConformance])
def test_every_check_has_a_faulty_plugin(suite):
    proven = {check for plugin, check, _, _ in FAULTS if issubclass(suite_of(plugin), suite)}
    assert proven == {name for name in dir(suite) if name.startswith("test_")}
