"""Checks of quotes, forwards, thread roots, edits and deletes."""

from channel_sdk import ChannelMessage, Quote
from channel_sdk.testing._channel_base import ChannelChecks, expect_fields
from channel_sdk.testing._driver import Said
from channel_sdk.testing._driver_errors import call_driver
from channel_sdk.testing._suite import check
from channel_sdk.testing._waiting import eventually, expect, unique_word


class ConversationChecks(ChannelChecks):
    @check
    async def test_reply_brings_its_quote(self) -> None:
        """A reply brings the message that it replies to, apart from its own text.

        Set `quoted`. If the event has only an id, give `Quote("", id=...)` and write `fetch_message`.
        """
        async with self.running("quotes") as bench:
            word, earlier = unique_word(), unique_word()
            original, said = await call_driver(bench.driver.say_quoting, word, earlier)
            expect_fields(bench.driver, message := await bench.arrival(word), said, replaces=None)
            _expect_quote(message, await bench.quote_of(message), earlier, original)

    @check
    async def test_plain_message_has_no_quote(self) -> None:
        """An ordinary message quotes nothing, edits nothing and waits for nothing.

        Leave `quoted`, `replaces` and `batch_id` None unless the platform's event says otherwise.
        """
        async with self.running() as bench:
            said = await bench.say(word := unique_word())
            message = await bench.arrival(word)
            expect_fields(bench.driver, message, said, quoted=None, replaces=None, batch_id=None)

    @check
    async def test_thread_root_can_be_fetched(self) -> None:
        """The message that opened a thread can be looked up by the thread's id.

        Write `fetch_message`, which is given `thread_id` as the message's id.
        """
        async with self.running("threads", "thread_roots") as bench:
            word, earlier = unique_word(), unique_word()
            root, said = await call_driver(bench.driver.say_under, word, earlier)
            expect_fields(bench.driver, message := await bench.arrival(word), said)
            found = await bench.fetch(message, message.thread_id) or await bench.quote_of(message)
            _expect_quote(message, found, earlier, root)

    @check
    async def test_forward_is_not_the_senders_own(self) -> None:
        """Forwarded words never pass for the sender's, which could be a command or an answer.

        Put them in `quoted`, with `is_forward`, and leave `content` empty.
        """
        async with self.running("forwards") as bench:
            said = await call_driver(bench.driver.say_forwarding, word := unique_word())
            found = await eventually(
                lambda: bench.emitted_with(word) or [m for m in bench.emitted if m.quoted],
                "the forward to be emitted",
                self.patience,
            )
            expect_fields(bench.driver, message := found[0], said)
            expect(word not in message.content, "the forwarded text is in content")
            quote = await bench.quote_of(message)
            expect(quote and word in quote.content, f"quoted is {quote!r}, without the forwarded text")
            expect(message.quoted and message.quoted.is_forward, "is_forward is False")

    @check
    async def test_edit_names_its_original(self) -> None:
        """Each edit arrives with the new text and the original's id, and is no duplicate of an earlier one.

        Set `replaces`. Give each edit an `id` of its own, or else the original's.
        """
        async with self.running("edits") as bench:
            said = await bench.say(word := unique_word(), bench.place("group"))
            original, own_ids = await bench.arrival(word), []
            for _ in range(2):
                await call_driver(bench.driver.edit_said, said, word := unique_word())
                edit = await bench.arrival(word)
                expect(original.id and edit.replaces == original.id, f"replaces is {edit.replaces!r}")
                ids = edit.chat_id, edit.sender_id
                expect(ids == (original.chat_id, original.sender_id), f"its chat and sender are {ids}")
                rest = edit.content.replace(edit.mention_text or "", "", 1).strip(" \n\xa0:,")
                expect(rest == word, f"content is {edit.content!r}, not {word!r}")
                own_ids += [edit.id] if edit.id not in (None, original.id) else []
            expect(len(set(own_ids)) == len(own_ids), f"two edits have the ids {own_ids}")

    @check
    async def test_delete_is_reported(self) -> None:
        """A deleted message is reported under the ids that it was emitted with.

        Call `await host.forget_message(chat_id, message_id)`.
        """
        async with self.running("deletes") as bench:
            said = await bench.say(word := unique_word(), bench.place("group"))
            message = await bench.arrival(word)
            await call_driver(bench.driver.delete_said, said)
            told = await eventually(lambda: bench.host.forgotten_messages, "`forget_message`", self.patience)
            expect((message.chat_id, message.id) in told, f"`forget_message` was given {told}")


def _expect_quote(message: ChannelMessage, quote: Quote | None, text: str, said: Said) -> None:
    expect(text not in message.content, "the quoted text is in content, where it passes for the sender's own")
    if quote is None or text not in quote.content:
        raise AssertionError(f"the quote is {quote!r}, without the text {text!r}")
    # A driver leaves the author empty where the platform names none.
    expect(quote.sender_id == (said.sender_id or None), f"the quote's sender_id is {quote.sender_id!r}")
    expect(not quote.is_forward, "is_forward is True")
