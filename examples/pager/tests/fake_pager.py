"""A fake Pager, which is also the driver that plays its users for the testing kit.

As a script, it starts the command in its arguments, pages the bot once, prints the reply and stops.
"""

import asyncio
import itertools
import os
import sys
import time
from typing import ClassVar

from aiohttp import web

from channel_sdk.testing import Driver, Said, Seen
from channel_sdk.testing.server import FakeServer

TOKEN = "pgr-5f1c9e07b2"


class FakePager(FakeServer, Driver):
    # The kit skips the checks of these features.
    lacks = dict.fromkeys(["groups", "threads", "bots", "own_messages", "mass_mentions"], "it has only DMs")
    lacks["claimed_times"] = "a page has no time"
    wrong_credentials: ClassVar = {"token": "pgr-0000000000"}
    missing_chat_id = "nobody"

    def __init__(self):
        self.pages, self.sent, self.refusals = [], [], []
        self.news = asyncio.Condition()
        # Ids go on rising from one run to the next, since the router stores the last one.
        self.ids = itertools.count(time.time_ns())

    # The platform's API, which the channel calls.

    def routes(self):
        return [web.get("/me", self.me), web.get("/pages", self.poll), web.post("/pages", self.post)]

    def check_token(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise web.HTTPUnauthorized

    async def me(self, request):
        self.check_token(request)
        return web.json_response({"name": "bot"})

    async def poll(self, request):
        self.check_token(request)
        after = int(request.query["after"])
        async with self.news:
            return web.json_response(
                await self.news.wait_for(lambda: [p for p in self.pages if p["id"] > after])
            )

    async def post(self, request):
        self.check_token(request)
        page = await request.json()
        assert len(page["text"]) <= 500
        if self.refusals:
            raise self.refusals.pop()
        if page["to"] != "mara":
            raise web.HTTPNotFound
        self.sent.append(page)
        return web.json_response({"id": len(self.sent)})

    # The driver, which the kit calls.

    @property
    def settings(self):
        return {"url": self.url, "token": TOKEN}

    async def wait_until_listening(self):
        """Pager keeps a page until the bot asks for it."""

    async def add_page(self, fields):
        async with self.news:
            self.pages.append({"id": next(self.ids)} | fields)
            self.news.notify_all()

    async def say(self, text, **options):
        await self.add_page({"from": "mara", "text": text})
        return Said(chat_id="mara", sender_id="mara")

    async def say_malformed(self):
        await self.add_page({"from": "mara"})

    async def seen(self, chat_id):
        return [Seen(page["text"]) for page in self.sent if page["to"] == chat_id]

    async def throttle(self, seconds):
        self.refusals.append(web.HTTPTooManyRequests(headers={"Retry-After": str(round(seconds))}))
        return round(seconds)

    async def simulate_outage(self):
        self.refusals.append(web.HTTPServiceUnavailable())

    async def drop_link(self):
        await self.drop_links()


async def page_once(command):
    async with FakePager() as pager:
        environment = os.environ | {"PAGER_URL": pager.url, "PAGER_TOKEN": TOKEN}
        router = await asyncio.create_subprocess_exec(*command, env=environment)
        await pager.say(text := "disk is at 91%")
        print("mara:", text)
        try:
            async with asyncio.timeout(60):
                while router.returncode is None and not pager.sent:
                    await asyncio.sleep(0.1)
        except TimeoutError:
            print("There was no reply in 60 s.")
        for page in pager.sent:
            print("bot:", page["text"])
        if router.returncode is None:
            router.terminate()
        return await router.wait() or not pager.sent


if __name__ == "__main__":
    sys.exit(asyncio.run(page_once(sys.argv[1:])))
