"""Checks of what a channel sends."""

import time

import attrs
import pytest

from channel_sdk import FatalError, PermanentError, Piece, TemporaryError, text_length
from channel_sdk.testing._channel_base import ChannelChecks
from channel_sdk.testing._driver_errors import call_driver
from channel_sdk.testing._suite import check
from channel_sdk.testing._waiting import WaitTimedOut, expect, unique_word, within

#: Seconds that a throttled send is told to wait: longer than the router lets a send take.
THROTTLE_SECONDS = 120


class SendingChecks(ChannelChecks):
    @pytest.mark.parametrize("character", ["a", "한", "🚀"], ids=["ascii", "hangul", "emoji"])
    @check
    async def test_text_at_the_limit_arrives_whole(self, character: str) -> None:
        """Text of exactly the declared limit arrives whole, in any script.

        Declare the platform's true `max_message_length` and `length_unit`, less whatever the channel adds.
        """
        async with self.running() as bench:
            message = await bench.hear()
            count, rest = divmod(
                await bench.limit(message), text_length(character, bench.manifest.length_unit)
            )
            await bench.reply(message, text := character * count + "z" * rest)
            await bench.wait_for(message, lambda seen: text in "".join(s.text.strip() for s in seen))

    @check
    async def test_pieces_arrive_in_order(self) -> None:
        """The pieces of a reply arrive once each, in the order sent.

        Return from a send only when the platform has taken it.
        """
        async with self.running() as bench:
            message = await bench.hear()
            words = [unique_word() for _ in range(min(3, bench.manifest.max_pieces or 3))]
            await bench.reply(message, *words)
            for word in words:
                seen = await bench.shown(message, word)
            shown = [word for each in seen for word in each.text.split() if word in words]
            expect(shown == words, f"{words} arrived as {shown}")

    @check
    async def test_reply_lands_in_its_thread(self) -> None:
        """A reply lands in the thread that it is for, whatever was said since.

        Send to the `thread_id` that the hook is given, and keep no "current thread".
        """
        async with self.running("threads") as bench:
            message = await bench.hear("thread")
            await bench.hear(bench.place("group"))
            await bench.reply(message, word := unique_word())
            threads = [each.thread_id for each in await bench.shown(message, word) if word in each.text]
            expect(threads == [message.thread_id], f"it landed in {threads}, not in {message.thread_id!r}")

    @check
    async def test_line_breaks_stay_text(self) -> None:
        """Every line of a reply reaches the reader, and none is taken for a command of the protocol.

        Encode line breaks for the wire, or declare `markup=PlainText(lines="separate")` or `"join"`.
        """
        async with self.running() as bench:
            message = await bench.hear()
            lines = [unique_word(), f"QUIT {unique_word()}", unique_word()]
            await bench.reply(message, "{}\r\n{}\n{}".format(*lines))
            text = "\n".join(each.text for each in await bench.shown(message, lines[-1]))
            shown = text if "line_breaks" in bench.driver.lacks else [s.strip() for s in text.splitlines()]
            expect(all(line in shown for line in lines), f"the lines {lines} arrived as {text!r}")

    @check
    async def test_html_stays_text(self) -> None:
        """`<`, `>` and `&` reach the reader as they were written.

        If the platform reads HTML, declare a `markup` that escapes it, or escape the text on sending. The
        driver's `seen` must undo the escapes, as the platform's clients do.
        """
        async with self.running() as bench:
            message = await bench.hear()
            await bench.reply(message, f"{(word := unique_word())} a <b> & c {(end := unique_word())}")
            text = " ".join(each.text for each in await bench.shown(message, end))
            expect(f"{word} a <b> & c" in " ".join(text.split()), f"'a <b> & c' arrived as {text!r}")

    @check
    async def test_mass_mention_pings_nobody(self) -> None:
        """An agent cannot ping a whole room.

        Declare a `markup` that defuses mentions, and set the platform's own switch on every send.
        """
        async with self.running("mass_mentions") as bench:
            message = await bench.hear(bench.place("group"))
            await bench.reply(message, f"{bench.driver.mass_mention} {(word := unique_word())}")
            pings = [ping for each in await bench.shown(message, word) for ping in each.pings]
            expect(not pings, f"it pinged {pings}")

    @check
    async def test_throttling_is_temporary(self) -> None:
        """A send that the platform refuses as too fast raises `TemporaryError`, with the wait that it names.

        Raise `TemporaryError(text, retry_after=SECONDS)`, and leave the waiting to the router.
        """
        async with self.running("throttling") as bench:
            message = await bench.hear()
            began = time.monotonic()
            named = await call_driver(bench.driver.throttle, THROTTLE_SECONDS)
            piece = Piece(word := unique_word(), word)
            try:
                await bench.call("send_message", **bench.address(message), **attrs.asdict(piece))
            except TemporaryError as error:
                if named is not None:
                    # A wait that is named as a time of day shrinks meanwhile, and is in whole seconds.
                    shortest = named - (time.monotonic() - began) - 1
                    fits = error.retry_after is not None and shortest <= error.retry_after <= 2 * named + 1
                    expect(fits, f"retry_after is {error.retry_after}, and the platform said {named:g}")
            else:
                # The channel's library may have tried again by itself.
                await bench.shown(message, word)

    @check
    async def test_outage_is_temporary(self) -> None:
        """A send that fails because the platform is down raises an error that the router retries.

        Look at the status of every answer, and raise `TemporaryError` for a 5xx, as `status_error` does.
        """
        async with self.running("outages") as bench:
            for hook in ("send_message", "send_messages"):
                if hook not in bench.instance.hooks:
                    continue
                message, word = await bench.hear(), unique_word()
                offered = bench.address(message) | {"text": word, "plain_text": word, "texts": [word]}
                await call_driver(bench.driver.simulate_outage)
                with within(self.patience, f"`{hook}` to return"):
                    try:
                        await bench.instance.call(hook, **offered)
                    except (PermanentError, FatalError):
                        raise
                    except Exception:
                        # The router counts any other error as temporary.
                        continue
                # The channel's library may have tried again by itself.
                try:
                    await bench.shown(message, word)
                except WaitTimedOut:
                    raise AssertionError(f"`{hook}` returned, and the text never arrived") from None

    @check
    async def test_missing_chat_is_permanent(self) -> None:
        """A send to a chat that does not exist raises `PermanentError`, and the channel goes on.

        Map the platform's refusal to `PermanentError`. Any other exception is retried, and holds up the chat.
        """
        async with self.running("missing_chats") as bench:
            expect(
                isinstance(await bench.send_to_missing_chat(), PermanentError), "the send did not raise it"
            )
            await bench.converse()

    @check
    async def test_file_is_sent_whole(self) -> None:
        """A file arrives byte for byte. A channel that cannot send files promises none, so they are refused.

        Upload `attachment.data` as it is. Without `send_attachment`, declare no `max_attachment_bytes`.
        """
        async with self.running() as bench:
            if "send_attachment" not in bench.instance.hooks:
                expect(bench.manifest.max_attachment_bytes is None, "the manifest promises files")
                return
            message, file = await bench.hear(), bench.driver.sample_file
            await bench.send("send_attachment", message, attachment=file)
            seen = await bench.wait_for(message, lambda seen: any(each.files for each in seen))
            expect([f.data for each in seen for f in each.files] == [file.data], "the bytes differ")

    @check
    async def test_edit_replaces_the_text(self) -> None:
        """An edit replaces a message's text and pings nobody, and the same edit again is no error.

        Return the message's id from `send_message`, ignore "not modified", and guard edits as you do sends.
        """
        async with self.running(hook="edit_message") as bench:
            message = await bench.hear(bench.place("group"))
            old, new = unique_word(), unique_word()
            [draft] = await bench.render(message, old)
            [final] = await bench.render(message, f"{bench.driver.mass_mention} {new}")
            message_id = await bench.send("send_message", message, **attrs.asdict(draft))
            expect(isinstance(message_id, str), "`send_message` returned no id")
            for _ in range(2):
                await bench.send("edit_message", message, message_id=message_id, **attrs.asdict(final))
            seen = await bench.shown(message, new)
            expect(not any(old in each.text or each.pings for each in seen), f"the chat shows {seen}")

    @check
    async def test_typing_posts_nothing(self) -> None:
        """`send_typing` works in every kind of chat, and posts no message.

        Where the platform has no typing indicator for a kind of chat, return without doing anything.
        """
        async with self.running(hook="send_typing") as bench:
            for place in dict.fromkeys([bench.place("dm"), bench.place("group")]):
                message = await bench.hear(place)
                before = len(await call_driver(bench.driver.seen, message.chat_id))
                await bench.send("send_typing", message)
                await bench.reply(message, word := unique_word())
                seen = await bench.shown(message, word)
                expect(len(seen) == before + 1, f"the chat shows {seen}")
