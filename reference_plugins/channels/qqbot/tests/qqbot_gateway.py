"""The WebSocket of the fake QQ: sessions that keep their events, so that they can be resumed."""

import uuid
from contextlib import suppress

import attrs

#: The intent that each event needs.
BITS = {
    "C2C_MESSAGE_CREATE": 25,
    "GROUP_AT_MESSAGE_CREATE": 25,
    "GROUP_MESSAGE_CREATE": 25,
    "FRIEND_ADD": 25,
    "AT_MESSAGE_CREATE": 30,
    "PUBLIC_MESSAGE_DELETE": 30,
    "DIRECT_MESSAGE_CREATE": 12,
    "DIRECT_MESSAGE_DELETE": 12,
    "MESSAGE_CREATE": 9,
    "MESSAGE_DELETE": 9,
}


@attrs.define
class Session:
    intents: int
    link: object = None
    events: list = attrs.Factory(list)

    async def push(self, event, data):
        payload = {"op": 0, "s": len(self.events) + 1, "t": event, "d": data, "id": uuid.uuid4().hex}
        self.events.append(payload)
        if self.link is not None:
            with suppress(ConnectionError):
                await self.link.send_json(payload)


class Gateway:
    def __init__(self, server, bot):
        self.server, self.bot = server, bot
        self.sessions = {}
        #: A public bot's: all but every message of a guild.
        self.granted = 1 << 12 | 1 << 25 | 1 << 26 | 1 << 30
        self.heartbeat_interval = 45_000
        self.answers_heartbeats = True
        #: "identify" or "resume" for each login that was taken, and the `d` of each heartbeat.
        self.logins, self.heartbeats = [], []

    @property
    def is_listening(self):
        return any(session.link in self.server.links for session in self.sessions.values())

    async def dispatch(self, event, data):
        for session in list(self.sessions.values()):
            if session.intents >> BITS[event] & 1:
                await session.push(event, data)

    async def serve(self, request):
        link = await self.server.accept(request)
        await link.send_json({"op": 10, "d": {"heartbeat_interval": self.heartbeat_interval}})
        has_logged_in = False
        async for frame in link:
            if frame.type != frame.type.TEXT:
                break
            payload = frame.json()
            if payload["op"] == 1:
                assert has_logged_in, "a heartbeat came before the login"
                self.heartbeats.append(payload["d"])
                if self.answers_heartbeats:
                    await link.send_json({"op": 11})
                continue
            assert not has_logged_in, f"op {payload['op']} came after the login"
            has_logged_in = True
            if payload["d"]["token"] != f"QQBot {self.server.token}":
                await link.close(code=4004)
            else:
                await {2: self._identify, 6: self._resume}[payload["op"]](link, payload["d"])
        return link

    async def _identify(self, link, data):
        assert data["shard"] == [0, 1]
        if data["intents"] & ~self.granted:
            await link.close(code=4014)
            return
        self.logins.append("identify")
        session = self.sessions[id := str(uuid.uuid4())] = Session(data["intents"], link)
        await session.push("READY", {"version": 1, "session_id": id, "user": self.bot, "shard": [0, 0]})

    async def _resume(self, link, data):
        if (session := self.sessions.get(data["session_id"])) is None:
            await link.send_json({"op": 9, "d": False})
            return
        assert 0 <= data["seq"] <= len(session.events), "the resume names an event that was never sent"
        session.link, sent = None, data["seq"]
        while sent < len(session.events):
            await link.send_json(session.events[sent])
            sent += 1
        session.link = link
        self.logins.append("resume")
        await session.push("RESUMED", "")
