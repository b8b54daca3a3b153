"""Deciding which clicks count, and answering them. Whoever can see a button can click it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import attrs

from channel_router_telegram._api import BotApi
from channel_router_telegram._inbound import Bot, read_click
from channel_router_telegram._supergroups import Supergroups
from channel_sdk import ChannelRouterError, Host, InboundMessage, Json, skipping_unreadable

#: Seconds that the look-ups for a poll's clicks may hold up its messages, and their answers the next poll.
CALL_SECONDS = 3

CLOSED = "That question is no longer open."
MAY_NOT_WRITE = "Only those who may write in this chat can answer."
UNCHECKED = "The bot could not check that you may write here. Click again, or type your answer."


@attrs.define
class Clicks:
    _api: BotApi
    _bot: Bot
    _host: Host
    _first_start: int
    _supergroups: Supergroups

    @asynccontextmanager
    async def answering(self, page: list[Json]) -> AsyncIterator[dict[int, InboundMessage]]:
        """Yield a poll's clicks that count, by update id, and meanwhile answer all of them.

        An answer need not wait for the store: only the next poll makes Telegram forget a click.
        """
        read: dict[int, tuple[str, InboundMessage | None]] = {}
        for update in page:
            with skipping_unreadable(self._host, "click"):
                if query := update.get("callback_query"):
                    read[update["update_id"]] = query["id"], read_click(query, self._bot, self._first_start)
        refusals = await self._refusals([click for _, click in read.values() if click and click.is_group])
        counted = {}
        async with anyio.create_task_group() as tasks:
            for update_id, (query_id, click) in read.items():
                refusal = refusals.get((click.chat_id, click.sender_id)) if click else CLOSED
                if click and not refusal:
                    counted[update_id] = click
                tasks.start_soon(self._answer, query_id, refusal)
            yield counted

    async def _refusals(self, clicks: list[InboundMessage]) -> dict[tuple[str, str], str | None]:
        """Return, by chat and person, why their click does not count."""
        found: dict[tuple[str, str], str | None] = {(c.chat_id, c.sender_id): UNCHECKED for c in clicks}

        async def look_up(chat_id: str, user_id: str) -> None:
            try:
                with anyio.fail_after(CALL_SECONDS), skipping_unreadable(self._host, "chat member"):
                    chat = int(self._supergroups.current_id(chat_id))
                    may_write = await self._may_write(chat, int(user_id))
                    found[chat_id, user_id] = None if may_write else MAY_NOT_WRITE
            except (ChannelRouterError, TimeoutError) as error:
                self._host.logger.warning(
                    "refused a click in %s, since its sender's rights are unknown (%s): if this lasts, "
                    "make the bot an admin there",
                    chat_id,
                    str(error) or "no answer in time",
                )

        async with anyio.create_task_group() as tasks:
            for chat_id, user_id in found:
                tasks.start_soon(look_up, chat_id, user_id)
        return found

    async def _may_write(self, chat_id: int, user_id: int) -> bool:
        match await self._api.call("getChatMember", chat_id=chat_id, user_id=user_id):
            case {"status": "creator" | "administrator"}:
                return True
            case {"status": "member"} | {"is_member": True, "can_send_messages": True}:
                chat = await self._api.call("getChat", chat_id=chat_id)
                return bool(chat["permissions"].get("can_send_messages"))
        return False

    async def _answer(self, query_id: str, refusal: str | None) -> None:
        """This ends the button's spinner. Only whoever clicked sees the refusal."""
        try:
            with anyio.fail_after(CALL_SECONDS):
                await self._api.call("answerCallbackQuery", callback_query_id=query_id, text=refusal)
        except (ChannelRouterError, TimeoutError) as error:
            self._host.logger.info("a click was not acknowledged: %s", str(error) or "no answer in time")
