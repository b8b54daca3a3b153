"""The webhook's signatures and answers."""

import functools
import json

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from channel_router_qqbot._receiver import Receiver
from channel_sdk import Host, Json, Secret, WebhookRequest, WebhookResponse, skipping_unreadable

DISPATCH, ACKNOWLEDGE, CHECK_ADDRESS = 0, 12, 13


class Webhook:
    def __init__(self, secret: Secret, host: Host) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes((secret.reveal().encode() * 32)[:32])
        self._host = host
        # Since anybody can send a webhook.
        self._warn_once = functools.cache(host.logger.warning)

    async def answer(self, request: WebhookRequest, receiver: Receiver) -> WebhookResponse:
        # The address check too: its answer is signed with the key of events, so a stranger could forge one.
        if not self._is_signed(request):
            self._warn_once("refused a webhook with a bad signature: if it was QQ's, check `app_secret`")
            return WebhookResponse(401, b"bad signature")
        with skipping_unreadable(self._host, "webhook"):
            payload = json.loads(request.body)
            if payload["op"] == CHECK_ADDRESS:
                token = payload["d"]["plain_token"]
                signature = self._key.sign(f"{payload['d']['event_ts']}{token}".encode())
                return _json({"plain_token": token, "signature": signature.hex()})
            if payload["op"] == DISPATCH:
                await receiver.take(payload.get("t"), payload.get("d"))
            return _json({"op": ACKNOWLEDGE, "d": 0})
        return WebhookResponse(400, b"not readable")

    def _is_signed(self, request: WebhookRequest) -> bool:
        try:
            self._key.public_key().verify(
                bytes.fromhex(request.headers["x-signature-ed25519"]),
                request.headers["x-signature-timestamp"].encode() + request.body,
            )
        except (InvalidSignature, KeyError, ValueError):
            return False
        return True


def _json(value: Json) -> WebhookResponse:
    return WebhookResponse(200, json.dumps(value).encode(), "application/json")
