"""A fake directory. As a script, it serves for as long as the command in its arguments runs."""

import asyncio
import os
import sys

from aiohttp import web

from channel_sdk.testing.server import FakeServer

TOKEN = "dir-8c2e41d9a7"
PEOPLE = {"mara": {"active": True, "groups": ["bot-admins"]}, "jun": {"active": False, "groups": []}}


class FakeDirectory(FakeServer):
    is_down = False

    def routes(self):
        return [web.get("/health", self.find), web.get("/people", self.find)]

    async def find(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise web.HTTPUnauthorized
        if self.is_down:
            raise web.HTTPServiceUnavailable
        person = PEOPLE.get(request.query.get("id"))
        return web.json_response([person] if person else [])


async def serve_during(command):
    async with FakeDirectory() as directory:
        environment = os.environ | {"DIRECTORY_URL": directory.url, "DIRECTORY_TOKEN": TOKEN}
        return await (await asyncio.create_subprocess_exec(*command, env=environment)).wait()


if __name__ == "__main__":
    sys.exit(asyncio.run(serve_during(sys.argv[1:])))
