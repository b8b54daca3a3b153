"""Checks of what an operator asks of a channel, with `channel-router send` and `forget`."""

import json
from contextlib import suppress

import attrs
import pytest

from channel_sdk import ChannelMessage, ChannelRouterError, PermanentError
from channel_sdk.testing._bench import Bench
from channel_sdk.testing._channel_base import ChannelChecks
from channel_sdk.testing._fakes import make_message
from channel_sdk.testing._monitors import watch_resources
from channel_sdk.testing._suite import Instance, check
from channel_sdk.testing._waiting import expect, unique_word, within

#: Added to a real id. Each would change a request or a line that took it unchecked, or a stored key.
_TYPOS = (" x", "\r\nQUIT", "/../x?y=1#z", "\0", "한" * 180, "9" * 1100)


class OperatorChecks(ChannelChecks):
    @pytest.mark.parametrize("by", ["sender_id", "chat_id"])
    @check
    async def test_forget_erases_what_is_kept(self, by: str) -> None:
        """After `forget`, the text of that sender or chat is kept nowhere. It also works without `start`.

        Erase from `host.storage` and from memory, as with `RecentMessages.forget`. Make what `forget` uses in
        `__init__`, and open no connection.
        """
        async with self.bench(hook="forget") as bench:
            async with bench.serving():
                await bench.say(word := unique_word(), bench.place("group"))
                message = await bench.arrival(word)
                await bench.hear(bench.place("group"))  # so that the channel has finished with the first
                await self._forget(bench.instance, message, by, word)
                is_given = await _is_fetched(bench, message, word)
                await bench.say(later_word := unique_word(), bench.place("group"))
                later = await bench.arrival(later_word)
                await bench.hear(bench.place("group"))
            with watch_resources() as resources:
                await self._forget(self.create(bench.driver.settings, bench.host), later, by, later_word)
                expect(not resources.still_open(), f"`forget` opened {resources.still_open()}")
            if is_given:
                # What a new instance can fetch too is the platform's copy, which no channel can erase.
                async with bench.serving():
                    expect(await _is_fetched(bench, message, word), "`fetch_message` still gives the text")

    async def _forget(self, instance: Instance, message: ChannelMessage, by: str, word: str) -> None:
        whom = {"sender_id": None, "chat_id": None, by: getattr(message, by)}
        with within(self.patience, "`forget` to return"):
            words = await instance.call("forget", channel_id=message.channel_id, **whom)
        expect(isinstance(words, str | None), f"`forget` returned {type(words).__name__}, not text")
        stored = await instance.host.storage.items()
        keys = [key for key, value in stored.items() if word in json.dumps([key, value])]
        expect(not keys, f"the text is still stored, under {keys}")

    @check
    async def test_send_that_answers_nothing_arrives_or_is_refused(self) -> None:
        """After a restart, a send with no `reply_to` lands in its chat and thread, or is refused for good.

        Send by `chat_id` and `thread_id` alone. Where a bot may not speak first, raise `PermanentError`.
        """
        async with self.bench("operator_sends") as bench:
            places = [
                bench.place("dm"),
                bench.place("group") if "threads" in bench.driver.lacks else "thread",
            ]
            async with bench.serving():
                messages = [await bench.hear(place) for place in places]
                await bench.hear()  # so that the channel has finished with those
            async with bench.serving(wait=False):
                for message in messages:
                    refusal = await _send_unprompted(bench, message, word := unique_word())
                    if not bench.driver.speaks_first:
                        expect(refusal, "it raised no `PermanentError`, and `speaks_first` is False")
                        continue
                    expect(not refusal, f"it was refused: {refusal}")
                    threads = [s.thread_id for s in await bench.shown(message, word) if word in s.text]
                    expect(threads == [message.thread_id], f"it landed in {threads}")

    @check
    async def test_mistyped_id_is_permanent(self) -> None:
        """A send to an id that an operator has mistyped raises `PermanentError`, and the channel goes on.

        Check the form of `chat_id` and `thread_id` before they go into a URL, a line or a key of the store.
        """
        async with self.running("operator_sends", "missing_chats") as bench:
            for place in dict.fromkeys([bench.place("dm"), bench.place("group")]):
                chat_id = (await bench.hear(place)).chat_id
                for typo in _TYPOS:
                    mistyped = make_message(chat_id=chat_id + typo)
                    refusal = await _send_unprompted(bench, mistyped, "hello")
                    expect(refusal, f"a send to {mistyped.chat_id!r:.100} did not raise it")
            if "threads" not in bench.driver.lacks:
                message = await bench.hear("thread")
                for typo in _TYPOS:  # A channel may also send these outside any thread.
                    mistyped = attrs.evolve(message, thread_id=f"{message.thread_id}{typo}")
                    await _send_unprompted(bench, mistyped, "hello")
            await bench.converse()


async def _is_fetched(bench: Bench, message: ChannelMessage, word: str) -> bool:
    asker = attrs.evolve(message, id=unique_word(), content="", quoted=None)
    try:
        quote = await bench.fetch(asker, message.id)
    except PermanentError:  # The platform was asked, and refused.
        return False
    return bool(quote and word in quote.content)


async def _send_unprompted(bench: Bench, place: ChannelMessage, text: str) -> PermanentError | None:
    """Call the hooks that the answer to an operator's `ask` does, and return the refusal."""
    operators = make_message(id=None, sender_id="operator", is_group=True, is_from_operator=True)
    asked = attrs.evolve(operators, chat_id=place.chat_id, thread_id=place.thread_id)
    try:
        if "send_typing" in bench.instance.hooks:
            with suppress(ChannelRouterError):
                await bench.send("send_typing", asked)
        if "reply_limits" in bench.instance.hooks:
            await bench.send("reply_limits", place, reply_to=None)
        await bench.send("send_message", place, reply_to=None, text=text, plain_text=text)
    except PermanentError as error:
        return error
    return None
