"""What the checks of a channel share: the driver, and reading what the plugin and the platform can do."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, cast

import pytest

from channel_sdk import ChannelManifest, ChannelMessage
from channel_sdk.testing._bench import Bench
from channel_sdk.testing._driver import FEATURES, Driver, Said, WebhookDriver
from channel_sdk.testing._driver_errors import driver_failure, opened
from channel_sdk.testing._suite import Conformance
from channel_sdk.testing._tracebacks import unless_skipped
from channel_sdk.testing._waiting import expect

__tracebackhide__ = unless_skipped

#: The member that a driver must supply unless it lacks the feature.
_MEMBERS = {
    "throttling": "throttle",
    "missing_chats": "missing_chat_id",
    "credentials": "wrong_credentials",
    "links": "drop_link",
    "batches": "say_batch",
}
#: Members that a driver may leave out without an entry in `lacks`, since older drivers do not have them.
_OPTIONAL_MEMBERS = {
    "outages": "simulate_outage",
    "malformed_events": "say_malformed",
    "claimed_times": "say_claiming_time",
    "quotes": "say_quoting",
    "thread_roots": "say_under",
    "forwards": "say_forwarding",
    "edits": "edit_said",
    "deletes": "delete_said",
    "buttons": "click",
    "operator_sends": "speaks_first",
}


class ChannelChecks(Conformance):
    kind = "channel"

    @abstractmethod
    def open_driver(self) -> AbstractAsyncContextManager[Driver]:
        """Yield a driver whose chats are empty. Each check opens its own."""

    @asynccontextmanager
    async def open_settings(self) -> AsyncIterator[Mapping[str, Any]]:
        async with opened(self.open_driver) as driver:
            yield driver.settings

    @asynccontextmanager
    async def bench(self, *features: str, hook: str | None = None) -> AsyncIterator[Bench]:
        """Yield a `Bench`, or skip the test if the driver lacks a feature or the plugin lacks the hook."""
        async with opened(self.open_driver) as driver:
            if unknown := sorted(set(driver.lacks) - set(FEATURES)):
                found = f"the driver's `lacks` has {unknown}; choose from {', '.join(FEATURES)}"
                raise driver_failure(found, type(driver))
            if hook and hook not in self.create(driver.settings).hooks:
                pytest.skip(f"the plugin has no `{hook}`")
            for feature in features:
                require(driver, feature)
            yield Bench(driver, cast(ChannelManifest, self.load().manifest), self.create, self.patience)

    @asynccontextmanager
    async def running(self, *features: str, hook: str | None = None) -> AsyncIterator[Bench]:
        """As `bench`, with the channel started and listening."""
        async with self.bench(*features, hook=hook) as bench, bench.serving():
            yield bench


def require(driver: Driver, feature: str) -> None:
    if feature in driver.lacks:
        pytest.skip(f"no {feature}: {driver.lacks[feature]}")
    by_webhook = isinstance(driver, WebhookDriver)
    if by_webhook and feature in ("acks", "links"):
        pytest.skip(f"no {feature}: messages come by webhook")
    otherwise = f", or `lacks = {{{feature!r}: REASON}}`"
    if feature == "webhooks" and not by_webhook:
        raise driver_failure(f"the driver needs to be a `WebhookDriver`{otherwise}", type(driver))
    if (name := _MEMBERS.get(feature)) and not _supplies(driver, name):
        raise driver_failure(f"the driver needs `{name}`{otherwise}", type(driver))
    if (name := _OPTIONAL_MEMBERS.get(feature)) and not _supplies(driver, name):
        pytest.skip(f"to check this, add `{name}` to the driver{otherwise}")


def offers(driver: Driver, feature: str) -> bool:
    """Whether the driver has an optional feature."""
    return feature not in driver.lacks and _supplies(driver, _OPTIONAL_MEMBERS[feature])


def _supplies(driver: Driver, name: str) -> bool:
    member = getattr(driver, name)
    return getattr(member, "__func__", member) is not getattr(WebhookDriver, name)


def expect_fields(driver: Driver, message: ChannelMessage, said: Said, **fields: object) -> None:
    """Compare a message with the ids that the driver gave, and with `fields`."""
    if not hasattr(said, "chat_id"):
        raise driver_failure(f"the driver returned {said!r} for a message, not a `Said`", driver.say)
    ids = {"chat_id": said.chat_id, "sender_id": said.sender_id, "thread_id": said.thread_id}
    for name, expected in (ids | ({"id": said.id} if said.id else {}) | fields).items():
        expect(getattr(message, name) == expected, f"{name} is {getattr(message, name)!r}, not {expected!r}")
