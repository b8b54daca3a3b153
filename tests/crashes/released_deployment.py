"""Fills a store, as a program of the released commit. It takes the store's table and a model's URL."""

import json
import sys

import anyio

import router_core
from channel_sdk import TemporaryError
from router_core import Options, TriggerConfig
from router_core.testing import Harness

ROOM = {"chat_id": "room", "is_group": True}
PEOPLE = {"1001": "Mara", "1002": "Jun", "1003": "Sam"}


def deployment(store, url):
    """The same program starts the store again after the upgrade."""
    settings = {"trigger": TriggerConfig(mode="mention"), "options": Options(drain_seconds=0)}
    chat = Harness(store=store, default_layers=True, **settings)
    chat.router.add_layer("roles", "roles", {"pairing": True, "admins": {"test": ["boss"]}})
    chat.router.set_agent("openai", {"model": "small", "base_url": url})
    return chat


def speaker(sender_id, **fields):
    return {"sender_id": sender_id, "sender_name": PEOPLE.get(sender_id), "chat_id": sender_id} | fields


async def main(store, url):
    async with deployment(store, url) as chat:
        for command in ("/role 1001 admin", "/role 1002 user", "/block 1003"):
            await chat.say(command, **speaker("boss"))
        await chat.say("let me in", **speaker("1004"))
        code = chat.channel.texts[-1].split()[-1]
        await chat.say("my locker is 4417", **speaker("1002"))
        await chat.say("lunch is at noon", **speaker("1002", **ROOM))
        await chat.say("@Clawia note that", **speaker("1001", **ROOM))

        chat.channel.failures.append(TemporaryError("throttled", retry_after=3600))
        await chat.router.send_response("test", "1001", "an unsent reply")
        await chat.clock.next_sleep()
        await chat.say("hang", wait=False, **speaker("1002"))
        await chat.say("which locker?", wait=False, **speaker("1002"))
    print(json.dumps({"code": code, "source": router_core.__file__}))


if __name__ == "__main__":
    anyio.run(main, json.loads(sys.argv[1]), sys.argv[2])
