"""The fake's Gateway: sessions that number their events, and replay them on a resume."""

import json
import secrets
import zlib
from contextlib import suppress

import attrs
from aiohttp import WSMsgType

INTENTS = 1 | 512 | 4096 | 32768


@attrs.define
class Link:
    socket: object
    compressor: object

    async def send(self, **frame):
        text = json.dumps({"s": None, "t": None, "d": None} | frame)
        with suppress(ConnectionError):
            if self.compressor:
                packed = self.compressor.compress(text.encode()) + self.compressor.flush(zlib.Z_SYNC_FLUSH)
                await self.socket.send_bytes(packed)
            else:
                await self.socket.send_str(text)


@attrs.define
class Session:
    link: Link | None
    events: list = attrs.Factory(list)

    async def dispatch(self, name, data):
        self.events.append({"op": 0, "s": len(self.events) + 1, "t": name, "d": data})
        if self.link:
            await self.link.send(**self.events[-1])


class Gateway:
    def __init__(self, fake):
        self.fake = fake
        self.sessions = {}
        self.logins_left = 1000
        self.logins_reset_ms = 86_400_000
        self.identifies = self.resumes = self.heartbeats = 0
        self.heartbeat_ms = 41_250
        self.answers_heartbeats = True
        self.accepts_resumes = True
        self.resume_url = None
        #: The close code with which an Identify is answered, if any.
        self.refusal = None

    @property
    def links(self):
        return [s.link for s in self.sessions.values() if s.link and s.link.socket in self.fake.links]

    async def dispatch(self, name, data):
        for session in list(self.sessions.values()):
            await session.dispatch(name, data)

    async def serve(self, request):
        if request.path == "/resume" and not self.accepts_resumes:
            return self.fake.error(503, 0, "upstream connect error")
        assert (request.query["v"], request.query["encoding"]) == ("10", "json")
        # A client that asks for zstd also reads plain text frames.
        compressor = zlib.compressobj() if request.query.get("compress") == "zlib-stream" else None
        link = Link(await self.fake.accept(request), compressor)
        await link.send(op=10, d={"heartbeat_interval": self.heartbeat_ms})
        is_forfeited = False
        try:
            while (frame := await link.socket.receive()).type is WSMsgType.TEXT:
                assert len(frame.data.encode()) <= 4096
                await self._take(link, request.path, **json.loads(frame.data))
            # Only a close that the client began counts, and not its answer to ours.
            is_forfeited = frame.type is WSMsgType.CLOSE and frame.data in (1000, 1001)
        finally:
            for session_id, session in list(self.sessions.items()):
                if session.link is link:
                    session.link = None
                    if is_forfeited:
                        del self.sessions[session_id]
        return link.socket

    async def _take(self, link, path, op, d):
        if op == 1:
            self.heartbeats += 1
            if self.answers_heartbeats:
                await link.send(op=11)
        elif d["token"] != self.fake.token:
            await link.socket.close(code=4004)
        elif op == 2:
            assert path == "/gateway", "a new session starts at the address that /gateway/bot gave"
            await self._identify(link, d)
        else:
            assert op == 6, f"opcode {op} was not expected"
            await self._resume(link, d)

    async def _identify(self, link, data):
        assert self.logins_left > 0, "the day's logins are spent, and Discord resets the token"
        assert data["intents"] == INTENTS
        assert {"os", "browser", "device"} <= set(data["properties"])
        self.logins_left -= 1
        self.identifies += 1
        if code := self.refusal or (None if self.fake.has_content_intent else 4014):
            await link.socket.close(code=code)
            return
        session_id, session, guild = secrets.token_hex(16), Session(link), self.fake.guild()
        self.sessions[session_id] = session
        ready = {
            "v": 10,
            "user": self.fake.me,
            "guilds": [{"id": guild["id"], "unavailable": True}],
            "session_id": session_id,
            "resume_gateway_url": self.resume_url or f"{self.fake.ws_url}/resume",
            "application": {"id": self.fake.me["id"], "flags": 0},
        }
        await session.dispatch("READY", ready)
        await session.dispatch("GUILD_CREATE", guild)

    async def _resume(self, link, data):
        if not (session := self.sessions.get(data["session_id"])):
            await link.send(op=9, d=False)
            return
        assert 0 < data["seq"] <= len(session.events)
        self.resumes += 1
        session.link = link
        for event in session.events[data["seq"] :]:
            await link.send(**event)
        await session.dispatch("RESUMED", {})
