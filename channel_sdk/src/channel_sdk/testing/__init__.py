"""The testing kit: subclass one suite, name the plugin, and pytest checks it against the contract.

Each `test_` method of a suite is one check. Its docstring gives the promise, and then how to fix a failure.
`channel_sdk.testing.server` has a base for fake servers, and `channel_sdk.testing.proxy` a fake proxy.
"""

from channel_sdk.testing._agent import AgentConformance
from channel_sdk.testing._bench import Bench
from channel_sdk.testing._channel import ChannelConformance
from channel_sdk.testing._driver import FEATURES, Driver, Place, Said, Seen, Speaker, WebhookDriver
from channel_sdk.testing._fakes import FakeHost, FakeTurn, make_message
from channel_sdk.testing._layer import LayerConformance
from channel_sdk.testing._observer import ObserverConformance, make_events
from channel_sdk.testing._suite import BrokenPromise
from channel_sdk.testing._waiting import eventually
from channel_sdk.testing.store import StoreConformance

__all__ = [
    "FEATURES",
    "AgentConformance",
    "Bench",
    "BrokenPromise",
    "ChannelConformance",
    "Driver",
    "FakeHost",
    "FakeTurn",
    "LayerConformance",
    "ObserverConformance",
    "Place",
    "Said",
    "Seen",
    "Speaker",
    "StoreConformance",
    "WebhookDriver",
    "eventually",
    "make_events",
    "make_message",
]
