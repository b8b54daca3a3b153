"""A Matrix client written from the specification. It shares no code with nio but the ciphers."""

import base64
import copy
import json
import uuid

import attrs
import vodozemac
from matrix_server import synapse

OLM, MEGOLM = "m.olm.v1.curve25519-aes-sha2", "m.megolm.v1.aes-sha2"


def encode(data):
    return base64.b64encode(data).decode().rstrip("=")


def decode(encoded):
    return base64.urlsafe_b64decode(encoded + "==")


def canonical(value):
    signed = {key: each for key, each in value.items() if key not in ("signatures", "unsigned")}
    return json.dumps(signed, sort_keys=True, separators=(",", ":")).encode()


def is_signed(value, by):
    [(name, key)] = by["keys"].items()
    if signature := value["signatures"][by["user_id"]].get(name):
        key = vodozemac.Ed25519PublicKey.from_base64(key)
        key.verify_signature(canonical(value), vodozemac.Ed25519Signature.from_base64(signature))
    return bool(signature)


def text(body, *mentioned):
    return {"msgtype": "m.text", "body": body, "m.mentions": {"user_ids": [each.id for each in mentioned]}}


def reply(content, parent):
    return content | {"m.relates_to": {"m.in_reply_to": {"event_id": parent}}}


def in_thread(content, root, latest=None):
    fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": latest or root}}
    return content | {"m.relates_to": {"rel_type": "m.thread", "event_id": root, **fallback}}


def edit(content, original):
    relation = {"rel_type": "m.replace", "event_id": original}
    return text(f"* {content['body']}") | {"m.new_content": content, "m.relates_to": relation}


@attrs.define
class Person:
    http: object
    id: str = ""
    device: str = ""
    token: str = ""

    @classmethod
    async def register(cls, http, name):
        body = {"username": f"{name}-{uuid.uuid4().hex}", "password": "x", "auth": {"type": "m.login.dummy"}}
        login = await cls(http).call("POST", "register", body)
        return cls(http, login["user_id"], login["device_id"], login["access_token"])

    async def log_in(self):
        """Return the same person on a new device."""
        body = {"type": "m.login.password", "identifier": {"type": "m.id.user", "user": self.id}}
        login = await self.call("POST", "login", body | {"password": "x"})
        return attrs.evolve(self, device=login["device_id"], token=login["access_token"])

    async def keys_of(self, other):
        found = await self.call("POST", "keys/query", {"device_keys": {other.id: []}})
        return {kind: keys.get(other.id) for kind, keys in found.items()}

    async def trusts(self, other):
        """Whether signatures lead from the other's master key to their device."""
        keys = await self.keys_of(other)
        master, signing = keys["master_keys"], keys["self_signing_keys"]
        device = keys["device_keys"][other.device]
        return bool(master) and is_signed(signing, master) and is_signed(device, signing)

    async def request(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        url = f"{synapse()}/_matrix/{path}"
        async with self.http.request(method, url, headers=headers, **options) as response:
            assert response.ok, await response.text()
            return await response.read()

    async def call(self, method, path, body=None, **query):
        return json.loads(await self.request(method, f"client/v3/{path}", json=body, params=query))

    async def create_room(self, *invited, joined=(), **options):
        body = {"invite": [person.id for person in (*invited, *joined)], **options}
        room = (await self.call("POST", "createRoom", body))["room_id"]
        for person in joined:
            await person.call("POST", f"join/{room}", {})
        return room

    async def send(self, room, content, kind="m.room.message"):
        content = {"msgtype": "m.text", "body": content} if isinstance(content, str) else content
        return (await self.call("PUT", f"rooms/{room}/send/{kind}/{uuid.uuid4()}", content))["event_id"]

    async def redact(self, room, event_id):
        await self.call("PUT", f"rooms/{room}/redact/{event_id}/{uuid.uuid4()}", {})

    async def timeline(self, room, sender):
        only = json.dumps({"senders": [sender.id], "types": ["m.room.message", "m.room.encrypted"]})
        return (await self.call("GET", f"rooms/{room}/messages", dir="f", limit=500, filter=only))["chunk"]

    async def upload(self, data):
        return json.loads(await self.request("POST", "media/v3/upload", data=data))["content_uri"]

    async def download(self, uri):
        return await self.request("GET", f"client/v1/media/download/{uri.removeprefix('mxc://')}")


class SecretChat:
    """One person's end of an encrypted room that they share with the bot."""

    def __init__(self, person, bot, room):
        self.person, self.bot, self.room = person, bot, room
        self._account = vodozemac.Account()
        self._curve = self._account.curve25519_key.to_base64()
        self._signing = self._account.ed25519_key.to_base64()
        self._outbound = vodozemac.GroupSession()
        self._first_key = self._outbound.session_key.to_base64()
        self._inbound = {}
        self._olm = None
        self._since = {}

    def _signed(self, value):
        signature = self._account.sign(canonical(value))
        signatures = {self.person.id: {f"ed25519:{self.person.device}": signature.to_base64()}}
        return value | {"signatures": signatures}

    async def begin(self, **rotation):
        """Publish this device's keys, and turn encryption on."""
        device = self.person.device
        keys = {f"curve25519:{device}": self._curve, f"ed25519:{device}": self._signing}
        identity = {"user_id": self.person.id, "device_id": device, "algorithms": [OLM, MEGOLM], "keys": keys}
        self._account.generate_one_time_keys(5)
        one_time = {
            f"signed_curve25519:{name}": self._signed({"key": key.to_base64()})
            for name, key in self._account.one_time_keys.items()
        }
        body = {"device_keys": self._signed(identity), "one_time_keys": one_time}
        await self.person.call("POST", "keys/upload", body)
        state = {"algorithm": MEGOLM, **rotation}
        await self.person.call("PUT", f"rooms/{self.room}/state/m.room.encryption", state)
        return self

    def change_key(self):
        """Go on with a room key that is not shared yet. Return how to send with the old one."""
        old = copy.copy(self)
        self._outbound = vodozemac.GroupSession()
        self._first_key = self._outbound.session_key.to_base64()
        return old.send

    async def bot_keys(self):
        assert await self.person.trusts(self.bot), "a device that is not cross-signed gets no keys"
        return (await self.person.keys_of(self.bot))["device_keys"][self.bot.device]["keys"]

    async def share_key(self):
        person, bot, public = self.person, self.bot, vodozemac.Curve25519PublicKey.from_base64
        keys = await self.bot_keys()
        wanted = {"one_time_keys": {bot.id: {bot.device: "signed_curve25519"}}}
        [claimed] = (await person.call("POST", "keys/claim", wanted))["one_time_keys"][bot.id][
            bot.device
        ].values()
        curve = keys[f"curve25519:{bot.device}"]
        self._olm = self._account.create_outbound_session(public(curve), public(claimed["key"]))
        room_key = {"room_id": self.room, "session_id": self._outbound.session_id, "algorithm": MEGOLM}
        payload = {
            "type": "m.room_key",
            "content": room_key | {"session_key": self._first_key},
            "sender": person.id,
            "keys": {"ed25519": self._signing},
            "recipient": bot.id,
            "recipient_keys": {"ed25519": keys[f"ed25519:{bot.device}"]},
        }
        await self.send_to_bot(curve, *self._olm.encrypt(json.dumps(payload).encode()).to_parts())

    async def send_to_bot(self, curve, kind, body):
        ciphertext = {curve: {"type": kind, "body": encode(body)}}
        content = {"algorithm": OLM, "sender_key": self._curve, "ciphertext": ciphertext}
        path = f"sendToDevice/m.room.encrypted/{uuid.uuid4()}"
        await self.person.call("PUT", path, {"messages": {self.bot.id: {self.bot.device: content}}})

    async def send(self, content, kind="m.room.message", **extra):
        content = {"msgtype": "m.text", "body": content} if isinstance(content, str) else content
        clear = {key: value for key, value in content.items() if key == "m.relates_to"}
        secret = {key: value for key, value in content.items() if key not in clear}
        payload = {"type": kind, "room_id": self.room, "content": secret, **extra}
        return await self.send_bytes(json.dumps(payload).encode(), **clear)

    async def send_bytes(self, payload, **clear):
        encrypted = clear | {
            "algorithm": MEGOLM,
            "sender_key": self._curve,
            "device_id": self.person.device,
            "session_id": self._outbound.session_id,
            "ciphertext": self._outbound.encrypt(payload).to_base64(),
        }
        return await self.person.send(self.room, encrypted, "m.room.encrypted")

    async def read(self):
        """Return the content of all that the bot has sent. Plain text fails the test."""
        batch = await self.person.call("GET", "sync", **self._since)
        self._since = {"since": batch["next_batch"]}
        for event in batch.get("to_device", {}).get("events", []):
            self._take_key(event["content"])
        contents = []
        for event in await self.person.timeline(self.room, self.bot):
            assert event["type"] == "m.room.encrypted"
            message = vodozemac.MegolmMessage.from_base64(event["content"]["ciphertext"])
            payload = self._inbound[event["content"]["session_id"]].decrypt(message).plaintext
            contents.append(json.loads(payload)["content"])
        return contents

    def _take_key(self, content):
        part = content["ciphertext"][self._curve]
        message = vodozemac.AnyOlmMessage.from_parts(part["type"], decode(part["body"]))
        if part["type"] == 0 and not (self._olm and self._olm.session_matches(message.to_pre_key())):
            sender = vodozemac.Curve25519PublicKey.from_base64(content["sender_key"])
            self._olm, payload = self._account.create_inbound_session(sender, message.to_pre_key())
        else:
            payload = self._olm.decrypt(message)
        if key := json.loads(payload)["content"].get("session_key"):
            session = vodozemac.InboundGroupSession(vodozemac.SessionKey(key))
            self._inbound[session.session_id] = session
