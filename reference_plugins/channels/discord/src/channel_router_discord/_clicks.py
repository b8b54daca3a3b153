"""Buttons, and clicks on them. History has no clicks, so they wait behind no look-up that could fail."""

import re
from collections.abc import Callable, Sequence
from urllib.parse import quote

import aiohttp
import anyio
import attrs
import discord
from anyio.abc import TaskStatus

from channel_router_discord._client import Client
from channel_router_discord._inbound import Bot, Chat, read_click
from channel_router_discord._receiver import chat_in
from channel_sdk import Choice, Emit, Host, InboundMessage, Json, skipping_unreadable
from channel_sdk.aiohttp import ProxyConnector

#: Clicks that may wait for `emit`. Any more are not acknowledged, so Discord shows that they failed.
MAX_WAITING_CLICKS = 1_000
#: Seconds after which Discord takes no acknowledgement.
ANSWER_SECONDS = 3

CLOSED = "That question is no longer open."
MAY_NOT_WRITE = "Only those who may write in this chat can answer."

#: The number is there because no two buttons of a message may have the same id.
_BUTTON_ID = re.compile(r"choice:[0-9]:(.+)", re.DOTALL)
_THREAD_TYPES = (10, 11, 12)
_ON_COMPONENT = 3
_ANSWER_WITH_MESSAGE, _ANSWER_WITH_NOTHING = 4, 6
_ONLY_FOR_THEM = 1 << 6


def buttons(choices: Sequence[Choice]) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for number, choice in enumerate(choices):
        view.add_item(discord.ui.Button(label=choice.label, custom_id=f"choice:{number}:{choice.text}"))
    view.stop()  # or the library would keep it for ever
    return view


@attrs.define
class Clicks:
    _client: Client
    _bot: Bot
    _host: Host
    _emit: Emit

    async def run(self, *, task_status: TaskStatus[Callable[[Json], None]]) -> None:
        """Starts with a function that takes each interaction, and never waits."""
        queue, clicks = anyio.create_memory_object_stream[InboundMessage](MAX_WAITING_CLICKS)
        # Not the library's session: that would wait out other routes' limits, and log the click's token.
        session = aiohttp.ClientSession(
            connector=ProxyConnector(),
            headers={"User-Agent": self._client.http.user_agent},
            timeout=aiohttp.ClientTimeout(ANSWER_SECONDS),
        )

        def take(data: Json) -> None:
            with skipping_unreadable(self._host, "click"):
                own = data["type"] == _ON_COMPONENT and _BUTTON_ID.fullmatch(data["data"]["custom_id"])
                if not own:
                    return
                path = f"/interactions/{int(data['id'])}/{quote(data['token'], safe='')}/callback"
                chat = _chat(self._client, data)
                try:
                    if not (refusal := self._refusal(data, chat)):
                        queue.send_nowait(read_click(data, own[1], chat))
                except anyio.WouldBlock:
                    self._host.logger.warning("refused a click: %d are waiting", MAX_WAITING_CLICKS)
                else:
                    tasks.start_soon(self._answer, session, self._client.api_url + path, refusal)

        async with queue, clicks, session, anyio.create_task_group() as tasks:
            task_status.started(take)
            async for click in clicks:
                with skipping_unreadable(self._host, "click"):
                    await self._emit(click)

    def _refusal(self, data: Json, chat: Chat) -> str | None:
        message = data["message"]
        shown = [part for row in message.get("components", ()) for part in row.get("components", ())]
        is_shown = any(part.get("custom_id") == data["data"]["custom_id"] for part in shown)
        is_own = message["author"]["id"] == self._bot.id and message["channel_id"] == data["channel"]["id"]
        if not (is_shown and is_own):
            return CLOSED
        if not chat.guild_id:
            return None
        # Whoever can read a channel can click in it.
        may = discord.Permissions(int(data["member"]["permissions"]))
        may_write = may.send_messages_in_threads if chat.thread_id else may.send_messages
        return None if may_write or may.administrator else MAY_NOT_WRITE

    async def _answer(self, session: aiohttp.ClientSession, url: str, refusal: str | None) -> None:
        body: Json = {"type": _ANSWER_WITH_NOTHING}
        if refusal:
            body = {"type": _ANSWER_WITH_MESSAGE, "data": {"content": refusal, "flags": _ONLY_FOR_THEM}}
        try:
            async with session.post(url, json=body, allow_redirects=False) as response:
                failure = None if response.ok else f"HTTP {response.status}"
        except (OSError, aiohttp.ClientError) as error:
            failure = type(error).__name__  # its text may have the token
        if failure:
            self._host.logger.info("a click was not acknowledged (%s)", failure)


def _chat(client: Client, data: Json) -> Chat:
    channel = data["channel"]
    if not (guild_id := data.get("guild_id")):
        return Chat(channel["id"])
    if channel["type"] in _THREAD_TYPES:
        return chat_in(client, guild_id, channel["parent_id"], channel["id"])
    return chat_in(client, guild_id, channel["id"], None)
