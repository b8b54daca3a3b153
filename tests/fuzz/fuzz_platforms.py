"""For each fake platform: where its events leave, so that valid ones can be copied and others sent."""

import copy
import json
from functools import partial
from importlib import import_module
from operator import attrgetter
from unittest import mock

import attrs

from channel_sdk.testing import WebhookDriver

#: The method of each driver through which an event leaves, and the place of the event among its arguments.
SOCKETS = {
    "discord": ("fake.gateway.dispatch", 1),
    "mattermost": ("fake.publish", 1),
    "qqbot": ("fake.gateway.dispatch", 1),
    "slack": ("fake.publish", 0),
    "twitch": ("fake.notify", 1),
}
PLATFORMS = sorted([*SOCKETS, "line", "msteams", "telegram", "whatsapp"])


async def sample_events(name, bench):
    """Have people speak in every way that the driver knows. Return each event, and how to send its like."""
    driver, samples = bench.driver, []
    if isinstance(driver, WebhookDriver):
        tap = _tap_webhooks(name, driver, samples)
    else:
        tap = _tap_polls(driver.fake, samples) if name == "telegram" else _tap_socket(name, driver, samples)
    places = [place for place in ("dm", "group", "thread") if f"{place}s" not in driver.lacks]
    with tap:
        for place in places:
            await bench.hear(place, mention=place != "dm")
        if "fetch_attachment" in bench.instance.hooks:
            await bench.hear("dm", file=driver.sample_file)
        if "bots" not in driver.lacks:
            await bench.hear("group", speaker="bot")
        await _converse(bench)
    return samples


async def _converse(bench):
    driver = bench.driver
    if "quotes" not in driver.lacks:
        await driver.say_quoting("a reply", "an original")
        await bench.arrival("a reply")
    if "forwards" not in driver.lacks:
        await driver.say_forwarding("a forward")
    said = await bench.say("a typo", bench.place("group"))
    await bench.arrival("a typo")
    if "edits" not in driver.lacks:
        await driver.edit_said(said, "a fix")
    if "deletes" not in driver.lacks:
        await driver.delete_said(said)
    await bench.hear(bench.place("group"))


def _tap_webhooks(name, driver, samples):
    deliver = driver.deliver

    async def send(genuine, event):
        body = json.dumps(event).encode()
        if name == "msteams":  # its token does not cover the body
            request = attrs.evolve(genuine, body=body)
        else:
            request = import_module(f"{name}_driver").signed(body)
        assert (await deliver(request)).status < 500

    async def keep(request):
        samples.append((json.loads(request.body), partial(send, request)))
        return await deliver(request)

    return mock.patch.object(driver, "deliver", keep)


def _tap_polls(fake, samples):
    push = fake.push

    async def send(event):
        push(**event)

    def keep(**update):
        samples.append((copy.deepcopy(update), send))
        push(**update)

    return mock.patch.object(fake, "push", keep)


def _tap_socket(name, driver, samples):
    path, index = SOCKETS[name]
    owner, _, method = path.rpartition(".")
    publish = attrgetter(path)(driver)

    async def send(arguments, event):
        if name == "mattermost" and "post" in event:  # JSON inside JSON
            event = event | {"post": json.dumps(event["post"])}
        await publish(*arguments[:index], event, *arguments[index + 1 :])

    async def keep(*arguments):
        event = copy.deepcopy(arguments[index])
        if name == "mattermost":
            event["post"] = json.loads(event["post"])
        samples.append((event, partial(send, arguments)))
        await publish(*arguments)

    return mock.patch.object(attrgetter(owner)(driver), method, keep)
