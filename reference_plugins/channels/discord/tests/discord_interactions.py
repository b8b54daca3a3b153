"""The fake's buttons: what a message may have, clicks on them, and their one answer."""

import secrets
import time

from aiohttp import web

SEND_MESSAGES, SEND_IN_THREADS, ADMINISTRATOR = 1 << 11, 1 << 38, 1 << 3


def buttons_of(message):
    return [button for row in message.get("components", ()) for button in row["components"]]


def has_bad_buttons(body):
    """The rules that Discord's description leaves out."""
    ids = [button.get("custom_id") for button in buttons_of(body)]
    is_labelled = all(button.get("label", "").strip() for button in buttons_of(body))
    return not (is_labelled and all(ids) and len(set(ids)) == len(ids))


class Interactions:
    def __init__(self, fake, check_body):
        self.fake, self._check_body = fake, check_body
        #: What people may do, by user id, where that is not to write everywhere.
        self.permissions = {}
        #: The body of each click's answer, by the click's id.
        self.answers = {}
        #: Responses for the next answers.
        self.faults = []
        self._open = {}

    async def click(self, message, custom_id, user, **fields):
        """`custom_id` need not be one of the message's."""
        fake, click_id, token = self.fake, self.fake.next_id(), secrets.token_urlsafe(32)
        self._open[click_id] = token, time.monotonic() + 3
        channel = fake.describe(message["channel_id"])
        if guild_id := channel.get("guild_id"):
            may = self.permissions.get(user["id"], SEND_MESSAGES | SEND_IN_THREADS)
            member = fake.member(user["id"]) | {"user": user, "permissions": str(may)}
            fields = {"guild_id": guild_id, "member": member} | fields
        else:
            fields = {"user": user} | fields
        rest = {"pinned": False, "mention_everyone": False, "tts": False}
        event = {
            "id": click_id,
            "type": 3,
            "version": 1,
            "token": token,
            "application_id": fake.me["id"],
            "attachment_size_limit": 10 * 2**20,
            "channel": channel,
            "channel_id": channel["id"],
            "message": message | rest,
            "data": {"component_type": 2, "custom_id": custom_id},
        } | fields
        await fake.gateway.dispatch("INTERACTION_CREATE", event)
        return event

    async def answer(self, request):
        assert request.headers["User-Agent"].startswith("DiscordBot (")
        body, click_id = await request.json(), request.match_info["id"]
        self._check_body("post", "/interactions/{interaction_id}/{interaction_token}/callback", body)
        token, deadline = self._open[click_id]
        assert request.match_info["token"] == token
        assert body["type"] != 7, "the click may be the wrong person's, so the message must stay"
        if self.faults:
            return self.faults.pop(0)
        if click_id in self.answers:
            return self.fake.error(400, 40060, "Interaction has already been acknowledged.")
        if time.monotonic() > deadline:
            return self.fake.error(404, 10062, "Unknown interaction")
        self.answers[click_id] = body
        return web.Response(status=204)
