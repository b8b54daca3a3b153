"""A strict fake of Entra's login, the Bot Connector and OneDrive."""

import base64
import hmac
import itertools
import json
import time
import uuid
from functools import cache
from pathlib import Path

import attrs
import jsonschema
import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa
from microsoft_teams.api import (
    FileConsentCard,
    FileInfoCard,
    MessageActivityInput,
    TypingActivityInput,
)

from channel_sdk import Attachment
from channel_sdk.testing.server import FakeServer

SPEC = Path(__file__).parents[5] / "shared" / "specs" / "msteams" / "botframework-channel.json"
APP_ID = "0a0a0a0a-1111-4111-8111-0a0a0a0a0a0a"
APP_SECRET = "teams8Q~test+client.secret"
TENANT = "7e7e7e7e-2222-4222-8222-7e7e7e7e7e7e"
ISSUER = "https://api.botframework.com"
BOT = f"28:{APP_ID}"
DM, GROUP, CHANNEL = "a:1dm/with+mara", "19:group@thread.v2", "19:general@thread.tacv2"
KINDS = {DM: "personal", GROUP: "groupChat", CHANNEL: "channel"}
CONSENT_CARD = "application/vnd.microsoft.teams.card.file.consent"
INFO_CARD = "application/vnd.microsoft.teams.card.file.info"
MAX_MESSAGE_BYTES = 100_000


@cache
def private_key(name):
    """Return the same key for the same name."""
    return rsa.generate_private_key(65537, 2048)


def self_made_token(algorithm, claims, secret):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    signed = f"{encode(json.dumps({'alg': algorithm, 'kid': 'first'}).encode())}.{claims}"
    return f"{signed}.{encode(hmac.digest(secret, signed.encode(), 'sha256')) if secret else ''}"


@cache
def _validator():
    definitions = json.loads(SPEC.read_text())["definitions"]
    return jsonschema.Draft4Validator({"$ref": "#/definitions/Activity", "definitions": definitions})


def validate(activity):
    """Check against Microsoft's description of the protocol, where that is at hand."""
    if SPEC.exists():
        _validator().validate(activity)


def parse(model, fields):
    """Read with one of Microsoft's models, and allow no field that it does not know."""
    parsed = model.model_validate(fields)
    assert not parsed.model_extra, f"{model.__name__} has no {list(parsed.model_extra)}"
    return parsed


def refusal(status, code, headers=None):
    return web.json_response({"error": {"code": code, "message": "Refused."}}, status=status, headers=headers)


@attrs.define
class Post:
    chat_id: str
    thread_id: str | None
    activity: dict
    files: list[Attachment]


class FakeOneDrive(FakeServer):
    """A host of its own, which the bot's token must never reach."""

    def __init__(self):
        self.files = {}
        self.requests = []
        self.refusals = []
        self.secret = f"temp{uuid.uuid4().hex}"

    def routes(self):
        return [web.route("*", "/{path:.*}", self._serve)]

    def address(self, name):
        return f"{self.url}/{name}?tempauth={self.secret}"

    async def _serve(self, request):
        self.requests.append(request.path)
        assert "Authorization" not in request.headers, "the bot's token left the Bot Connector"
        name = request.match_info["path"]
        if self.refusals or request.query.get("tempauth") != self.secret:
            return web.Response(status=self.refusals.pop(0) if self.refusals else 401)
        if request.method == "GET":
            return web.Response(body=self.files[name])
        assert request.method == "PUT"
        self.files[name] = data = await request.read()
        assert request.headers["Content-Range"] == f"bytes 0-{len(data) - 1}/{len(data)}"
        return web.json_response({"id": name, "size": len(data)}, status=201)


class FakeTeams(FakeServer):
    def __init__(self, drive):
        self.drive = drive
        self.ids = map(str, itertools.count(1_790_000_000_000))
        #: The published keys, each with its endorsements.
        self.keys = {"first": ["msteams", "webchat"]}
        self.key_fetches = 0
        self.has_key_outage = False
        self.login_tenant = TENANT
        self.tokens = set()
        self.region = "emea"
        self.posts = {}
        self.pictures = {}
        self.typing = []
        #: Everybody in the chats, by their Teams id, and the ids that were asked about.
        self.members, self.lookups = {}, []
        #: Answers for the next calls to a conversation.
        self.refusals = []

    @property
    def service_url(self):
        return f"{self.url}/{self.region}/{TENANT}/"

    def routes(self):
        activities = "/{region}/{tenant}/v3/conversations/{conversation}/activities"
        return [
            web.get("/v1/.well-known/openidconfiguration", self._metadata),
            web.get("/v1/.well-known/keys", self._published_keys),
            web.post("/{tenant}/oauth2/v2.0/token", self._log_in),
            web.get("/{region}/{tenant}/v3/attachments/{id}/views/original", self._picture),
            web.get("/{region}/{tenant}/v3/conversations/{conversation}/members/{id}", self._member),
            web.post(activities, self._write),
            web.put(activities + "/{id}", self._write),
            web.delete(activities + "/{id}", self._write),
        ]

    def sign(self, key="first", kid=None, **changes):
        """Return a token of the Connector's. A claim that is None is left out."""
        now = int(time.time())
        claims = {"iss": ISSUER, "aud": APP_ID, "nbf": now, "exp": now + 3600, "serviceurl": self.service_url}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        return jwt.encode(claims, private_key(key), "RS256", {"kid": kid or key})

    def paste(self, data):
        """Return a pasted picture's attachment, which does not say what format it has."""
        self.pictures[name := f"0-weu-d1-{uuid.uuid4().hex}"] = data
        return {
            "contentType": "image/*",
            "contentUrl": f"{self.service_url}v3/attachments/{name}/views/original",
        }

    async def _metadata(self, _):
        return web.json_response({"issuer": ISSUER, "jwks_uri": f"{self.url}/v1/.well-known/keys"})

    async def _published_keys(self, _):
        self.key_fetches += 1
        if self.has_key_outage:
            return web.Response(status=503)
        keys = [
            jwt.algorithms.RSAAlgorithm.to_jwk(private_key(name).public_key(), as_dict=True)
            | {"kid": name, "use": "sig", "endorsements": endorsements}
            for name, endorsements in self.keys.items()
        ]
        return web.json_response({"keys": keys})

    async def _log_in(self, request):
        form = await request.post()
        assert (form["grant_type"], form["scope"]) == ("client_credentials", f"{ISSUER}/.default")
        for is_right, status, code in (
            (request.match_info["tenant"] == self.login_tenant, 400, 90002),
            (form["client_id"].lower() == APP_ID, 400, 700016),
            (form["client_secret"] == APP_SECRET, 401, 7000215),
        ):
            if not is_right:
                return web.json_response({"error": "invalid_client", "error_codes": [code]}, status=status)
        self.tokens.add(token := f"access.{uuid.uuid4().hex}")
        return web.json_response(
            {"token_type": "Bearer", "expires_in": 3599, "ext_expires_in": 3599, "access_token": token}
        )

    def _is_authorized(self, request):
        assert request.match_info["region"] == self.region, "that is another region's address"
        return request.headers.get("Authorization") in {f"Bearer {token}" for token in self.tokens}

    async def _picture(self, request):
        if not self._is_authorized(request):
            return web.Response(status=401)
        return web.Response(body=self.pictures[request.match_info["id"]])

    async def _member(self, request):
        assert self._is_authorized(request)
        assert request.match_info["conversation"] in KINDS
        self.lookups.append(member_id := request.match_info["id"])
        if self.refusals:
            return self.refusals.pop(0)
        if member_id not in self.members:
            return refusal(404, "MemberNotFoundInConversation")
        return web.json_response(self.members[member_id] | {"tenantId": TENANT, "userRole": "user"})

    async def _write(self, request):
        if not self._is_authorized(request):
            return web.json_response({"message": "Authorization has been denied."}, status=401)
        if self.refusals:
            return self.refusals.pop(0)
        chat_id, _, thread_id = request.match_info["conversation"].partition(";messageid=")
        if chat_id not in KINDS:
            return refusal(404, "ConversationNotFound")
        assert not thread_id or KINDS[chat_id] == "channel", "only a channel has threads"
        message_id = request.match_info.get("id") or next(self.ids)
        if request.method != "POST":
            old = self.posts.get(message_id)
            if not old or (old.chat_id, old.thread_id or "") != (chat_id, thread_id):
                return refusal(404, "ActivityNotFoundInConversation")
        if request.method == "DELETE":
            del self.posts[message_id]
            return web.Response()
        return self._take(await request.json(), message_id, chat_id, thread_id or None)

    def _take(self, activity, message_id, chat_id, thread_id):
        validate(activity)
        if activity["type"] == "typing":
            parse(TypingActivityInput, activity)
            self.typing.append((chat_id, thread_id))
            return web.json_response({}, status=202) if thread_id else web.Response(status=202)
        message = parse(MessageActivityInput, activity)
        if not message.text and not message.attachments:
            return refusal(400, "BadSyntax")
        counted = json.dumps(activity | {"attachments": []}, ensure_ascii=False)
        if len(counted.encode("utf-16-le")) > MAX_MESSAGE_BYTES:
            return refusal(413, "MessageSizeTooBig")
        files = [file for each in message.attachments or () if (file := self._read_file(each, chat_id))]
        self.posts[message_id] = Post(chat_id, thread_id, activity, files)
        return web.json_response({"id": message_id}, status=201)

    def _read_file(self, attachment, chat_id):
        if attachment.content_type.startswith("image/"):
            head, _, encoded = attachment.content_url.partition(",")
            data = base64.b64decode(encoded, validate=True)
            assert head == f"data:{attachment.content_type};base64"
            assert len(data) <= 1024 * 1024
            return Attachment(attachment.name, attachment.content_type, data)
        assert KINDS[chat_id] == "personal", "file cards work only in a DM"
        if attachment.content_type == CONSENT_CARD:
            assert parse(FileConsentCard, attachment.content).size_in_bytes
            return None
        assert attachment.content_type == INFO_CARD
        data = self.drive.files[parse(FileInfoCard, attachment.content).unique_id]
        return Attachment(attachment.name, "application/octet-stream", data)
