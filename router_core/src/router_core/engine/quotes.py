"""A message's quotes and its thread's opening message: fetched if need be, and screened as other people's."""

import time

import anyio
import attrs

from channel_sdk import ChannelMessage, Outcome, Quote, Step
from channel_sdk.hosting import quote_fault
from router_core.chat.chats import Chats
from router_core.chat.events import Screening
from router_core.clock import Clock
from router_core.engine.connection import Connection
from router_core.engine.joining import review_together
from router_core.engine.layers import Layers
from router_core.model.messages import joined, with_quotes
from router_core.plugins.errors import HookFailed, Log, describe
from router_core.plugins.registry import Pipeline
from router_core.rules.messages import accepted_quote
from router_core.rules.quotes import UNAVAILABLE, WITHHELD, omitted, without_quotes

#: Seconds for all the fetches of one message. Its chat's next message waits meanwhile.
FETCH_TIMEOUT = 5.0


class Quotes:
    """For one message that has passed the stages. Whatever goes wrong here costs only a quote."""

    def __init__(
        self,
        screening: Screening,
        pipeline: Pipeline,
        chats: Chats,
        connection: Connection,
        clock: Clock,
        log: Log,
    ) -> None:
        self._screening, self._pipeline, self._chats = screening, pipeline, chats
        self._connection, self._log = connection, log
        # A layer that fails is not asked again, or the question would wait for its quote.
        self._layers = Layers(pipeline, clock, log, None)
        self._fetching_left = FETCH_TIMEOUT
        here = chats.conversation(screening.message)
        joins_turn = here and here.turn_to_join(screening.parts or (screening.message,), will_trigger=False)
        self._is_request = screening.will_trigger or bool(joins_turn)

    async def complete(self) -> None:
        screening, parts = self._screening, list[ChannelMessage]()
        for part in screening.parts or [screening.message]:
            quotes = [
                await self._screened(await self._filled(quote) or omitted(quote, UNAVAILABLE))
                for quote in part.quotes
            ]
            if not parts and (root := await self._root()):
                quotes.append(await self._screened(root))
            parts.append(with_quotes(part, quotes) if quotes else part)
        together = (
            await review_together(self._layers, self._pipeline, joined(parts)) if self._is_request else None
        )
        if together:
            self._note(together.steps)
            parts = [without_quotes(part, lambda _: bool(together.halt), WITHHELD) for part in parts]
        screening.message, screening.parts = joined(parts), tuple(parts) if screening.parts else ()

    async def _root(self) -> Quote | None:
        """The thread's opening message, unless the agent has read it."""
        screening, message = self._screening, self._screening.message
        known = {part.id for part in screening.parts} | {message.id, message.replaces, None}
        known |= {message.thread_id if quote.is_thread_root else quote.id for quote in message.quotes}
        if here := self._chats.conversation(message):
            is_read = screening.session_id == here.answered_in
            known |= {message.thread_id} if is_read else {m.id for m in here.buffer.messages}
        if not screening.will_trigger or message.thread_id in known:
            return None
        return await self._filled(Quote("", id=message.thread_id, is_thread_root=True))

    async def _filled(self, quote: Quote) -> Quote | None:
        """Return None if there is no such message, as far as the router can know."""
        if quote.content or quote.attachments or quote.omitted not in (None, UNAVAILABLE):
            return quote
        message, found = self._screening.message, None
        _, held = (quote.id and self._chats.find(message.chat_id, quote.id, message.thread_id, None)) or (
            None,
            None,
        )
        if held and (held.content or held.attachments):
            found = Quote(held.content, held.sender_id, held.sender_name, held.id, held.attachments)
        elif quote.id and self._is_request and "fetch_message" in self._connection.hooks:
            try:
                found = await self._fetch(quote.id)
            except Exception as error:
                self._log.warning(
                    "a quote was not fetched: %s", describe(error), extra={"trace": self._screening.id}
                )
                detail = self._log.clean(f"quote left out: {describe(error, quoting=False)}")
                self._screening.steps.append(
                    Step("quote", message.channel_type, "changed", detail, ended_at=time.time())
                )
                return omitted(quote, UNAVAILABLE)
        if found is None or not (found.content or found.attachments or found.omitted):
            return None
        is_forward = quote.is_forward or found.is_forward
        return attrs.evolve(found, id=quote.id, is_forward=is_forward, is_thread_root=quote.is_thread_root)

    async def _fetch(self, message_id: str) -> Quote | None:
        message, deadline = self._screening.message, anyio.current_time() + self._fetching_left
        try:
            with anyio.move_on_after(self._fetching_left):
                await self._connection.is_up_once_started()
            if (channel := self._connection.live) is None or anyio.current_time() >= deadline:
                raise HookFailed("the channel is down, or there is no time left")
            offered = {"chat_id": message.chat_id, "message_id": message_id, "message": message}
            found = await channel.call("fetch_message", offered, deadline - anyio.current_time())
        finally:
            self._fetching_left = deadline - anyio.current_time()
        if found is not None and (fault := quote_fault(found)):
            raise HookFailed(fault)
        return None if found is None else accepted_quote(found)

    async def _screened(self, quote: Quote) -> Quote:
        if quote.omitted:
            return quote
        own, stages = self._screening, self._pipeline.stages
        name = quote.sender_name or quote.sender_id
        message = attrs.evolve(
            with_quotes(own.message, ()),
            content=quote.content,
            attachments=quote.attachments,
            sender_id=quote.sender_id or own.message.sender_id,
            sender_name=name,
            id=None,
            replaces=None,
            batch_id=None,
            mentions_bot=False,
            mention_text=None,
        )
        if quote.sender_id and await self._is_blocked(message):
            return omitted(quote, WITHHELD)
        screening = Screening(own.id, message, self._is_request, "", [], source="quote")
        await self._layers.ask(stages["sanitizer"], screening)
        # Whoever brings a text answers for it, or they could have its author blamed.
        screening.message = attrs.evolve(screening.message, sender_id=own.message.sender_id)
        await self._layers.ask(stages["prompt_guardian"], screening)
        self._note(screening.steps)
        if screening.halt:
            return omitted(quote, WITHHELD)
        own.labels, clean = own.labels.joined(screening.labels), screening.message
        is_renamed = name and clean.sender_name != name
        name = clean.sender_name if is_renamed else quote.sender_name
        return attrs.evolve(quote, content=clean.content, sender_name=name, attachments=clean.attachments)

    async def _is_blocked(self, message: ChannelMessage) -> bool:
        """Each layer is asked, since one that takes the author for a stranger says nothing of a block."""
        for layer in self._pipeline.stages["user_permissions"]:
            # The asker's metadata would give the author the asker's groups.
            screening = Screening("", attrs.evolve(message, metadata={}), False, "", [], source="quote")
            await self._layers.ask([layer], screening)
            if (halt := screening.halt) and (halt.is_block or halt.outcome is Outcome.LAYER_FAILED):
                self._note([attrs.evolve(step, result="stopped") for step in screening.steps])
                return True
        return False

    def _note(self, steps: list[Step]) -> None:
        """A layer that stops a quote has only changed the message."""
        for step in steps:
            if step.result in ("stopped", "failed"):
                self._screening.steps.append(
                    attrs.evolve(step, result="changed", detail=f"quote left out: {step.detail}")
                )
            elif step.detail:
                self._screening.steps.append(attrs.evolve(step, detail=f"quote: {step.detail}"))
