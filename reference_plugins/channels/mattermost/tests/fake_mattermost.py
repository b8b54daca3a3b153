"""A strict fake of a Mattermost server, as one bot sees it."""

import html
import itertools
import json
import re
import time
from collections import deque
from contextlib import suppress

import attrs
from aiohttp import WSMsgType, web

from channel_sdk import Attachment
from channel_sdk.testing.server import FakeServer

TOKEN = "faketokenofthetestbot12345"
BOT, USER, COLLEAGUE, OTHER_BOT, TEAM, DM, GROUP, SIDE = (
    name.ljust(26, "0") for name in ("bot", "user", "colleague", "otherbot", "team", "dm", "group", "side")
)
USERNAMES = {BOT: "clawia", USER: "test.user", COLLEAGUE: "jun", OTHER_BOT: "ci"}
POST_FIELDS = {"channel_id", "message", "root_id", "file_ids", "props", "pending_post_id"}


def answer(value, status=200):
    # The server names no charset, and mattermostautodriver depends on that.
    return web.Response(body=json.dumps(value).encode(), status=status, content_type="application/json")


def refusal(kind, error_id):
    body = {"id": error_id, "message": "Refused.", "request_id": "r" * 26, "status_code": kind.status_code}
    return kind(text=json.dumps(body), content_type="application/json")


def pings(message):
    """Whom the server would notify. It ignores code, and decodes entities and escapes first."""
    text = html.unescape(re.sub(r"(?s)(`+).*?\1", " ", message)).replace("\\@", "@")
    return re.findall(r"(?<![^\W_])@[\w.-]+", text)


@attrs.define
class Connection:
    """What the server keeps of a socket, so that it can be resumed."""

    id: str
    link: web.WebSocketResponse | None = None
    next_number: int = 0
    recent: deque = attrs.Factory(lambda: deque(maxlen=128))

    async def send(self, kind, data, channel_id=""):
        event = {
            "event": kind,
            "data": data,
            "broadcast": {"channel_id": channel_id},
            "seq": self.next_number,
        }
        self.next_number += 1
        self.recent.append(event)
        if self.link is not None:
            with suppress(ConnectionError):
                await self.link.send_json(event)


class FakeMattermost(FakeServer):
    def __init__(self, prefix=""):
        self.prefix = prefix
        self.token = TOKEN
        self.channels = {
            DM: {"id": DM, "type": "D", "display_name": "", "team_id": "", "last_post_at": 0},
            GROUP: {"id": GROUP, "type": "O", "display_name": "Ops", "team_id": TEAM, "last_post_at": 0},
            SIDE: {"id": SIDE, "type": "P", "display_name": "Side", "team_id": TEAM, "last_post_at": 0},
        }
        #: Pairs of a channel and a user who is not in it.
        self.outsiders = set()
        self.posts = {}
        #: Deleted posts, and the texts from before edits. Only a request with `since` shows them.
        self.deleted = []
        #: The posts that were made through the API.
        self.sent = []
        self.files = {}
        self.typing = []
        self.requests = []
        #: Clear this to play a restart of the server.
        self.resumable = {}
        #: Whether the channels have been listed since the latest greeting.
        self.has_listed = False
        self.max_message_length = 16_383
        self.throttled_for = None
        #: Whether the next post gets a 503.
        self.is_down = False
        self.attaches_files = self.takes_files = True
        #: The links in posts that the server has fetched, to preview them.
        self.fetched = []
        #: Ids of posts that are filtered out of a page after it was read, which leaves it short.
        self.withheld = set()
        #: While true, sockets are refused, as by a proxy that does not pass them on.
        self.refuses_sockets = False
        #: False leaves the pings of new sockets unanswered, as a dead link does.
        self.answers_pings = True
        self._numbers = itertools.count()
        self._clock = 0

    def routes(self):
        api = f"{self.prefix}/api/v4"
        guarded = [
            ("GET", "/users/me", self._me),
            ("GET", "/users/me/channels", self._my_channels),
            ("POST", "/users/ids", self._users),
            ("POST", f"/users/{BOT}/typing", self._type),
            ("GET", "/channels/{id}", self._get_channel),
            ("GET", "/channels/{id}/members/{user}", self._member),
            ("GET", "/channels/{id}/posts", self._page),
            ("POST", "/posts", self._create),
            ("GET", "/posts/{id}", self._get),
            ("PUT", "/posts/{id}/patch", self._patch),
            ("POST", "/files", self._upload),
            ("GET", "/files/{id}", self._download),
        ]
        routes = [web.route(method, api + path, self._guard(handler)) for method, path, handler in guarded]
        return [*routes, web.get(f"{api}/websocket", self._socket)]

    async def post(self, message, channel_id=GROUP, user_id=USER, **fields):
        """Store a post and publish it."""
        post = {"id": self._new_id(), "create_at": self._tick(), "user_id": user_id, "channel_id": channel_id}
        post |= {"update_at": self._clock, "edit_at": 0, "delete_at": 0, "original_id": ""}
        post |= {"root_id": "", "message": message, "type": "", "props": {}, "metadata": {}} | fields
        if user_id in (BOT, OTHER_BOT):
            post["props"] = post["props"] | {"from_bot": "true"}
        if post.get("file_ids"):
            post["metadata"] = {"files": [self._file_info(file_id) for file_id in post["file_ids"]]}
        self._add_preview(post)
        self.posts[post["id"]] = post
        channel = self.channels[channel_id]
        channel["last_post_at"] = max(channel["last_post_at"], post["create_at"])
        data = {
            "post": json.dumps(post),
            "channel_type": channel["type"],
            "channel_display_name": channel["display_name"] or f"@{USERNAMES[user_id]}",
            "sender_name": "System" if post["type"].startswith("system_") else f"@{USERNAMES[user_id]}",
            "team_id": channel["team_id"],
        }
        if {"@clawia", "@channel", "@all", "@here"} & {ping.lower() for ping in pings(message)}:
            data["mentions"] = json.dumps([BOT])
        await self.publish("posted", data, channel_id)
        return post

    async def update(self, post_id, **changes):
        """Edit or pin a post. The event has nothing but the post."""
        post, now = self.posts[post_id], self._tick()
        self.deleted.append(
            post | {"id": self._new_id(), "original_id": post_id, "delete_at": now, "update_at": now}
        )
        if changes.get("message", post["message"]) != post["message"]:
            post["edit_at"] = now
        post |= changes | {"update_at": self._tick()}
        self._add_preview(post)
        channel = self.channels[post["channel_id"]]
        channel["last_post_at"] = max(channel["last_post_at"], post["update_at"])
        await self.publish("post_edited", {"post": json.dumps(post)}, post["channel_id"])

    async def delete(self, post_id):
        """Delete a post with its replies, for which there are no events."""
        post, now = self.posts[post_id], self._tick()
        for each in [each for each in self.posts.values() if post_id in (each["id"], each["root_id"])]:
            self.deleted.append(
                self.posts.pop(each["id"]) | {"message": "", "delete_at": now, "update_at": now}
            )
        await self.publish("post_deleted", {"post": json.dumps(post)}, post["channel_id"])

    def permalink(self, post):
        return f"{self.url}{self.prefix}/team/pl/{post['id']}"

    def _add_preview(self, post):
        """The bot is shown each post that it can read, whether or not the link's sender can."""
        if post["props"].get("unsafe_links") != "true":
            self.fetched += re.findall(r"https://\S+", post["message"])[:1]
        link = re.search(r"/pl/(\w{26})", post["message"])
        if linked := link and self.posts.get(link[1]):
            channel = self.channels[linked["channel_id"]]
            data = {
                "post_id": linked["id"],
                "post": dict(linked),
                "team_name": "team",
                "channel_id": channel["id"],
            }
            data |= {"channel_type": channel["type"], "channel_display_name": channel["display_name"]}
            post["metadata"] = post["metadata"] | {"embeds": [{"type": "permalink", "data": data}]}

    def advance(self, seconds):
        self._clock += seconds * 1000

    def _tick(self):
        self._clock = max(self._clock + 1, int(time.time() * 1000))
        return self._clock

    async def publish(self, kind, data, channel_id=""):
        for connection in list(self.resumable.values()):
            await connection.send(kind, data, channel_id)

    def store(self, file):
        self.files[file_id := self._new_id()] = file
        return file_id

    def _new_id(self):
        return f"id{next(self._numbers):024}"

    def _file_info(self, file_id):
        file = self.files[file_id]
        return {"id": file_id, "name": file.filename, "mime_type": file.media_type, "size": len(file.data)}

    def _is_authorized(self, request):
        return request.headers.get("Authorization") == f"Bearer {self.token}"

    def _guard(self, handler):
        async def guarded(request):
            if not self._is_authorized(request):
                raise refusal(web.HTTPUnauthorized, "api.context.session_expired.app_error")
            self.requests.append(request.path.partition("/api/v4")[2])
            return await handler(request)

        return guarded

    def _channel(self, channel_id):
        if channel_id not in self.channels:
            raise refusal(web.HTTPForbidden, "api.context.permissions.app_error")
        return self.channels[channel_id]

    def _post(self, request):
        if request.match_info["id"] not in self.posts:
            raise refusal(web.HTTPNotFound, "app.post.get.app_error")
        return self.posts[request.match_info["id"]]

    def _check_length(self, message):
        if len(message) > self.max_message_length:
            raise refusal(web.HTTPBadRequest, "model.post.is_valid.message_length.app_error")

    async def _me(self, request):
        return answer({"id": BOT, "username": USERNAMES[BOT], "is_bot": True})

    async def _my_channels(self, request):
        self.has_listed = True
        if not self.channels:
            # The server has begun to stream the list by the time it finds none.
            error = refusal(web.HTTPNotFound, "app.channel.get_channels.not_found.app_error")
            return web.Response(text=f"[{error.text}")
        return answer(list(self.channels.values()))

    async def _users(self, request):
        ids = await request.json()
        assert ids, "an empty list of ids is refused"
        return answer(
            [{"id": user_id, "username": USERNAMES[user_id]} for user_id in ids if user_id in USERNAMES]
        )

    async def _type(self, request):
        body = await request.json()
        self.typing.append((self._channel(body["channel_id"])["id"], body.get("parent_id")))
        return answer({"status": "OK"})

    async def _get_channel(self, request):
        return answer(self._channel(request.match_info["id"]))

    async def _member(self, request):
        channel_id, user_id = self._channel(request.match_info["id"])["id"], request.match_info["user"]
        if (channel_id, user_id) in self.outsiders:
            raise refusal(web.HTTPNotFound, "app.channel.get_member.missing.app_error")
        return answer({"channel_id": channel_id, "user_id": user_id, "roles": "channel_user"})

    async def _page(self, request):
        channel_id = self._channel(request.match_info["id"])["id"]
        if since := int(request.query.get("since", 0)):
            known = [
                post for post in (*self.posts.values(), *self.deleted) if post["channel_id"] == channel_id
            ]
            changed = {post["id"]: post for post in known if post["update_at"] > since}
            return answer({"order": list(changed), "posts": changed})
        size = min(int(request.query.get("per_page", 60)), 200)
        posts = [post for post in self.posts.values() if post["channel_id"] == channel_id]
        posts.sort(key=lambda post: -post["create_at"])
        ids = [post["id"] for post in posts[int(request.query.get("page", 0)) * size :]]
        order = [post_id for post_id in ids[:size] if post_id not in self.withheld]
        older = ids[ids.index(order[-1]) + 1 :] if order else []
        roots = [root for post_id in order if (root := self.posts[post_id]["root_id"])]
        page = {"order": order, "posts": {key: self.posts[key] for key in order + roots}}
        return answer(page | {"prev_post_id": older[0] if older else ""})

    async def _create(self, request):
        if self.is_down:
            self.is_down = False
            raise web.HTTPServiceUnavailable
        if self.throttled_for is not None:
            wait, self.throttled_for = self.throttled_for, None
            return web.Response(status=429, text="limit exceeded\n", headers={"Retry-After": str(wait)})
        body = {name: value for name, value in (await request.json()).items() if value is not None}
        assert body.keys() <= POST_FIELDS, f"a post has no {body.keys() - POST_FIELDS}"
        self._channel(body["channel_id"])
        self._check_length(body["message"])
        if root_id := body.get("root_id"):
            root = self.posts.get(root_id)
            if not root or root["root_id"] or root["channel_id"] != body["channel_id"]:
                raise refusal(web.HTTPBadRequest, "api.post.create_post.root_id.app_error")
        for post in self.sent if body.get("pending_post_id") else ():
            if post.get("pending_post_id") == body["pending_post_id"]:
                return answer(post, status=201)
        if not self.attaches_files:
            body.pop("file_ids", None)
        self.sent.append(post := await self.post(user_id=BOT, **body))
        return answer(post, status=201)

    async def _get(self, request):
        return answer(self._post(request))

    async def _patch(self, request):
        post, changes = self._post(request), await request.json()
        self._check_length(changes["message"])
        await self.update(post["id"], **{name: value for name, value in changes.items() if value is not None})
        return answer(post)

    async def _upload(self, request):
        if not self.takes_files:
            raise refusal(web.HTTPNotImplemented, "api.file.attachments.disabled.app_error")
        form = await request.post()
        with (part := form["files"]).file as stream:
            file = Attachment(part.filename, part.content_type, stream.read())
        self._channel(form["channel_id"])
        return answer({"file_infos": [self._file_info(self.store(file))], "client_ids": []}, status=201)

    async def _download(self, request):
        file = self.files[request.match_info["id"]]
        return web.Response(body=file.data, content_type=file.media_type)

    async def _socket(self, request):
        if self.refuses_sockets:
            raise web.HTTPBadGateway
        assert ("connection_id" in request.query) == ("sequence_number" in request.query)
        link = await self.accept(request, autoping=self.answers_pings)
        if self._is_authorized(request):
            await self._attach(link, request.query)
        async for frame in link:
            if frame.type is WSMsgType.TEXT:
                action = frame.json()
                assert action["action"] == "authentication_challenge"
                if action["data"]["token"] != self.token:
                    break
                await self._attach(link, {})
                await link.send_json({"status": "OK", "seq_reply": action["seq"]})
        return link

    async def _attach(self, link, query):
        if connection := self.resumable.pop(query.get("connection_id"), None):
            wanted = int(query["sequence_number"])
            if connection.recent[0]["seq"] <= wanted <= connection.next_number:
                connection.link = None
                self.resumable[connection.id] = connection
                while wanted < connection.next_number:
                    await link.send_json(connection.recent[wanted - connection.next_number])
                    wanted += 1
                connection.link = link
                return
        connection, self.has_listed = Connection(self._new_id(), link), False
        self.resumable[connection.id] = connection
        await connection.send("hello", {"connection_id": connection.id, "server_version": "fake"})
