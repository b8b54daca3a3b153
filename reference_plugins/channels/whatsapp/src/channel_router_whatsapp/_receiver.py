"""Answering Meta's webhook."""

import functools
import json

from channel_router_whatsapp._addresses import ANSWER_WINDOW, remember_number, retire_number
from channel_router_whatsapp._config import Config
from channel_router_whatsapp._errors import describe
from channel_router_whatsapp._inbound import (
    chat_of_message,
    chat_of_status,
    is_our_handshake,
    is_signed,
    read_message,
)
from channel_sdk import (
    Emit,
    Host,
    Json,
    RecentMessages,
    WebhookRequest,
    WebhookResponse,
    skipping_unreadable,
)

#: Seconds for which Meta may repeat a webhook.
REDELIVERY_SECONDS = 7 * 24 * 3600


class Receiver:
    def __init__(self, config: Config, host: Host, recent: RecentMessages) -> None:
        self._config = config
        self._host = host
        self._recent = recent
        # Since anybody can send a webhook.
        self._warn_once = functools.cache(host.logger.warning)

    async def handle(self, request: WebhookRequest, emit: Emit) -> WebhookResponse:
        if request.method == "GET":
            if is_our_handshake(request, self._config.verify_token):
                return WebhookResponse(body=request.query.get("hub.challenge", "").encode())
            self._warn_once("refused a handshake: if it was Meta's, give Meta the same `verify_token`")
            return WebhookResponse(403, b"bad verify token")
        if not is_signed(request, self._config.app_secret):
            self._warn_once("refused a webhook with a bad signature: if it was Meta's, check `app_secret`")
            return WebhookResponse(401, b"bad signature")
        # Even what cannot be read gets a 200, or Meta would repeat it for a week.
        with skipping_unreadable(self._host, "webhook"):
            for entry in json.loads(request.body)["entry"]:
                with skipping_unreadable(self._host, "entry"):
                    for change in entry["changes"]:
                        with skipping_unreadable(self._host, "change"):
                            await self._take_change(change, emit)
        return WebhookResponse()

    async def _take_change(self, change: Json, emit: Emit) -> None:
        if change["field"] != "messages":
            self._host.logger.debug("skipped a change of %r", change["field"])
            return
        value = change["value"]
        if value["metadata"]["phone_number_id"] != self._config.phone_number_id:
            self._warn_once("skipping events for the app's other numbers; is `phone_number_id` right?")
            return
        for message in value.get("messages", ()):
            with skipping_unreadable(self._host, "message"):
                await self._take_message(message, value, emit)
        for status in value.get("statuses", ()):
            with skipping_unreadable(self._host, "status"):
                await self._take_status(status, value)
        for error in value.get("errors", ()):
            self._host.logger.warning("%s", describe(error))

    async def _take_message(self, message: Json, value: Json, emit: Emit) -> None:
        log = self._host.logger
        if message["type"] == "revoke":
            chat_id, message_id = chat_of_message(message, value), message["revoke"]["original_message_id"]
            self._recent.remove(chat_id, message_id)
            await self._host.forget_message(chat_id, message_id)
        elif message["type"] == "system":
            await retire_number(self._host, message)
        elif (inbound := read_message(message, value)) is None:
            log.debug("skipped a message of type %r", message["type"])
        elif inbound.timestamp and self._host.now() - inbound.timestamp > ANSWER_WINDOW:
            log.warning("skipped message %s: it is over 24 hours old, too old to be answered", inbound.id)
        else:
            self._recent.add(inbound)  # first, since an edit's original may come while `emit` waits
            await emit(self._recent.as_edited(inbound))
            await remember_number(self._host, inbound)

    async def _take_status(self, status: Json, value: Json) -> None:
        key = f"failed:{status['id']}"
        if status["status"] != "failed" or await self._host.storage.get(key):
            return
        reason = "; ".join(map(describe, status.get("errors", ()))) or "WhatsApp gave no reason"
        await self._host.report_failure(chat_of_status(status, value), status["id"], reason)
        await self._host.storage.set(key, True, ttl=REDELIVERY_SECONDS)
