"""The observers' suite passes one that keeps the contract, and each of its checks can fail."""

import asyncio
import logging
import re
import socket
import time

import anyio
import pytest
from kit_plugins import Config, Plugin

from channel_sdk import Decision, ObserverManifest, SendEnded, ToolDecided, TurnEnded, hookimpl
from channel_sdk.testing import BrokenPromise, ObserverConformance, make_events

pytestmark = pytest.mark.anyio
CHECKS = {name for name in dir(ObserverConformance) if name.startswith("test_")}
CHECKS = {name for name in CHECKS if getattr(ObserverConformance, name)}
FAULTS = []


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Observer(Plugin):
    declared = ObserverManifest(1, Config)

    @hookimpl
    async def on_event(self, event, record_text):
        if isinstance(event, Decision | TurnEnded | SendEnded):
            await self.note(event, record_text)

    async def note(self, event, record_text):
        await anyio.lowlevel.checkpoint()
        text = event.message.content if record_text and isinstance(event, Decision) else ""
        self.host.logger.info("%s %a", event.id, text[:100])


class TestObserver(ObserverConformance):
    plugin = Observer.module()
    settings = {"token": "observer-token-1234"}  # noqa: RUF012


def caught_by(check, found):
    def register(plugin):
        FAULTS.append(pytest.param(plugin, f"test_{check}", found, id=plugin.__name__))
        return plugin

    return register


@caught_by("create_opens_nothing", "`create` opened")
class StartsEarly(Observer):
    def __init__(self, config, host):
        super().__init__(config, host)
        self.task = asyncio.create_task(asyncio.sleep(0))


@caught_by("every_event_is_handled", "raise UnicodeEncodeError")
class EncodesReasons(Observer):
    async def note(self, event, record_text):
        event.reason.encode()


@caught_by("every_event_is_handled", "raise UnicodeEncodeError")
class EncodesText(Observer):
    async def note(self, event, record_text):
        if record_text and isinstance(event, Decision):
            event.message.content.encode()


@caught_by("every_event_is_handled", r"SendEnded\(id='',.* raise ValueError")
class NeedsAnId(Observer):
    async def note(self, event, record_text):
        int(event.id, 16)


@caught_by("every_event_is_handled", r"ToolDecided\(.* raise TypeError")
class NeedsTheArguments(Observer):
    @hookimpl
    async def on_event(self, event):
        if isinstance(event, ToolDecided):
            self.host.logger.info("a call with %d arguments", len(event.arguments))


@caught_by("every_event_is_handled", "raise ZeroDivisionError")
class FailsAtAGap(Observer):
    @hookimpl
    async def on_missed(self, count):
        return count / 0


@caught_by("unknown_kind_is_ignored", r"LaterEvent\(\) made it raise AttributeError")
class KnowsEveryKind(Observer):
    @hookimpl
    async def on_event(self, event):
        await self.note(event, False)


@caught_by("event_loop_is_never_blocked", "called sleep")
class Sleeps(Observer):
    async def note(self, event, record_text):
        time.sleep(0)


@caught_by("cancelled_call_ends", "to end once cancelled")
class Shields(Observer):
    async def note(self, event, record_text):
        with anyio.CancelScope(shield=True):
            await anyio.sleep_forever()


@caught_by("stop_leaves_nothing_open", "still open after `stop`")
class KeepsItsSocket(Observer):
    @hookimpl
    async def start(self):
        self.socket = socket.socket()

    def __del__(self):
        self.socket.close()


@caught_by("no_secret_is_shown", "a secret appears in a log: .*token")
class LogsItsToken(Observer):
    async def note(self, event, record_text):
        logging.getLogger("library").debug("token %s", self.config.token.reveal())


@caught_by("no_secret_is_shown", "a secret appears in a log: .*my password")
class LogsUnredactedText(Observer):
    async def note(self, event, record_text):
        if record_text and isinstance(event, Decision):
            logging.getLogger("library").info("%s", event.message.content)


@caught_by("text_is_not_logged_unasked", "the message's text")
class LogsWholeEvents(Observer):
    async def note(self, event, record_text):
        self.host.logger.debug("%r", event)


@caught_by("annotations_fit_the_hooks", "count annotated as str")
class WronglyAnnotated(Observer):
    @hookimpl
    async def on_missed(self, count: str):
        pass


@caught_by("text_is_not_logged_unasked", "the message's names")
class LogsNames(Observer):
    async def note(self, event, record_text):
        if isinstance(event, Decision):
            self.host.logger.info("from %s", event.message.sender_name)


@pytest.mark.parametrize(("plugin", "check", "found"), FAULTS)
async def test_fault_is_caught(plugin, check, found):
    # Some faults show only as a wait that runs out. A slow machine runs out elsewhere first, and gets longer.
    for patience in (0.2, 2, 20):
        suite = type("Suite", (TestObserver,), {"plugin": plugin.module(), "patience": patience})()
        with pytest.raises(BrokenPromise) as failure:
            await getattr(suite, check)()
        if re.search(found, str(failure.value)):
            break
    failure.match(rf"(?s)^\S.+\.\nFound: .*{found}.*\nFix: \S.+\.$")


async def test_an_observer_that_is_not_installed_is_caught():
    with pytest.raises(BrokenPromise, match="absent"):
        await type("Suite", (TestObserver,), {"plugin": "absent"})().test_is_found_by_its_entry_point()


def test_every_check_has_a_faulty_observer():
    assert {fault.values[1] for fault in FAULTS} == CHECKS - {"test_is_found_by_its_entry_point"}


def test_the_events_of_a_message_share_an_id_of_their_own():
    decision, turn, send = make_events("hi", channel_id="team")
    assert decision.id == turn.id == send.id != make_events()[0].id
    assert (decision.message.content, turn.channel_id, send.channel_id) == ("hi", "team", "team")
