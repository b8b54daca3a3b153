"""Checks of what a channel emits."""

from datetime import UTC, datetime, timedelta

import anyio

from channel_sdk import AttachmentRefused
from channel_sdk.testing._channel_base import ChannelChecks, expect_fields
from channel_sdk.testing._driver_errors import call_driver
from channel_sdk.testing._suite import check
from channel_sdk.testing._waiting import GRACE, eventually, expect, unique_word


class ReceivingChecks(ChannelChecks):
    @check
    async def test_dm_arrives(self) -> None:
        """A DM arrives with its text and the platform's stable ids.

        Give ids, never names; undo the platform's escapes; leave `is_group`, `is_bot` and `is_from_me` false.
        """
        async with self.running("dms") as bench:
            word = unique_word()
            said = await bench.say(text := f"{word} a < b & c 한글 🚀", "dm")
            message = await bench.arrival(word)
            expect_fields(bench.driver, message, said, is_group=False, is_bot=False, is_from_me=False)
            expect(message.content.strip() == text, f"content is {message.content!r}, not {text!r}")

    @check
    async def test_group_message_arrives(self) -> None:
        """A message in a group arrives as one, and mentions the bot only if it does.

        Set `is_group`, give the group as `chat_id` and the person as `sender_id`.
        """
        async with self.running("groups") as bench:
            said = await bench.say(word := unique_word(), "group")
            message = await bench.arrival(word)
            mentioned = "idle_talk" in bench.driver.lacks
            expect_fields(
                bench.driver,
                message,
                said,
                is_group=True,
                mentions_bot=mentioned,
                is_bot=False,
                is_from_me=False,
            )

    @check
    async def test_thread_message_arrives(self) -> None:
        """A message in a thread names its chat and its thread.

        Set `thread_id` to the id of the thread's root, and `chat_id` to the chat that holds it.
        """
        async with self.running("threads") as bench:
            said = await bench.say(word := unique_word(), "thread")
            expect_fields(
                bench.driver, await bench.arrival(word), said, is_group="groups" not in bench.driver.lacks
            )

    @check
    async def test_mention_is_marked(self) -> None:
        """A native mention of the bot is marked, and can be told from the rest of the text.

        Set `mentions_bot`. If the mention stays in `content`, give its exact text as `mention_text`.
        """
        async with self.running("groups", "mentions") as bench:
            said = await bench.say(word := unique_word(), "group", mention=True)
            message = await bench.arrival(word)
            expect_fields(bench.driver, message, said, mentions_bot=True)
            rest = message.content.replace(message.mention_text or "", "", 1).strip(" \n\xa0:,")
            expect(rest == word, f"without mention_text {message.mention_text!r}, the content is {rest!r}")

    @check
    async def test_own_message_is_marked(self) -> None:
        """The bot's own message never passes for someone else's, or it would answer itself.

        Learn the bot's id in `start`, and set `is_from_me` on its messages or drop them.
        """
        async with self.running("own_messages") as bench:
            await bench.say(word := unique_word(), bench.place("group"), speaker="self")
            await bench.hear(bench.place("group"))
            expect(all(message.is_from_me for message in bench.emitted_with(word)), "is_from_me is False")

    @check
    async def test_bot_message_is_marked(self) -> None:
        """Another bot's message arrives marked, so that two bots do not answer each other for ever.

        Set `is_bot` from the platform's flag.
        """
        async with self.running("bots") as bench:
            said = await bench.say(word := unique_word(), bench.place("group"), speaker="bot")
            expect_fields(bench.driver, await bench.arrival(word), said, is_bot=True, is_from_me=False)

    @check
    async def test_claimed_time_is_ignored(self) -> None:
        """A sender cannot choose a message's `timestamp`, which is the clock for rate limits.

        Take `timestamp` from a field that the platform sets, or leave it None.
        """
        async with self.running("claimed_times") as bench:
            for hours in (-1, 1):
                claimed = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=hours)
                await call_driver(bench.driver.say_claiming_time, word := unique_word(), claimed)
                time = (await bench.arrival(word)).timestamp
                is_claim = time is not None and abs(time - claimed) < timedelta(minutes=1)
                expect(not is_claim, f"timestamp is {time}, as the sender claimed")

    @check
    async def test_messages_arrive_in_order(self) -> None:
        """Messages are emitted in the order sent, and no two of a chat share an id.

        Await `emit` for one message before the next. The router drops a repeated id as a duplicate.
        """
        async with self.running() as bench:
            words = [unique_word() for _ in range(3)]
            for word in words:
                await bench.say(word)
            messages = [await bench.arrival(word) for word in words]
            order = [bench.emitted.index(message) for message in messages]
            expect(order == sorted(order), f"they came in the order {order}")
            ids = [(message.chat_id, message.id) for message in messages if message.id is not None]
            expect(len(set(ids)) == len(ids), f"their ids are {ids}")

    @check
    async def test_nothing_is_acknowledged_before_emit_returns(self) -> None:
        """A message whose `emit` never returned comes again after a restart, under the same id.

        Acknowledge it only after `await emit(...)` has returned, and pass the cursor to that as `values`.
        """
        async with self.bench("acks") as bench:
            async with bench.serving():
                # A channel may have no cursor to resume from until its first message.
                await bench.hear()
                working, bench.store = bench.store, anyio.sleep_forever
                await bench.say(word := unique_word())
                first = await bench.arrival(word)
                await anyio.sleep(GRACE)
            bench.store = working
            bench.emitted.clear()
            async with bench.serving():
                again = await eventually(lambda: bench.emitted_with(word), "it to come again", self.patience)
            expect(again[0].id == first.id, f"its id changed from {first.id!r} to {again[0].id!r}")

    @check
    async def test_interrupted_catch_up_loses_nothing(self) -> None:
        """A backlog arrives whole and in order, also if the channel is stopped while it is being stored.

        Pass the cursor to the `emit` that takes the last message before it, and store it nowhere earlier.
        """
        async with self.bench("acks") as bench:
            async with bench.serving():
                await bench.hear()
                await anyio.sleep(GRACE)
            words = [unique_word() for _ in range(3)]
            for word in words:
                await bench.say(word)
            working, bench.store = bench.store, anyio.sleep_forever
            bench.emitted.clear()
            async with bench.serving(wait=False):
                await bench.arrival("")
                await anyio.sleep(GRACE)
            bench.store = working
            bench.emitted.clear()
            async with bench.serving():
                await eventually(
                    lambda: all(map(bench.emitted_with, words)), "the whole backlog", self.patience
                )
            order = [bench.emitted.index(bench.emitted_with(word)[0]) for word in words]
            expect(order == sorted(order), f"they came in the order {order}")

    @check
    async def test_inbound_file_is_fetched_whole(self) -> None:
        """A sender's file can be fetched byte for byte, also after a restart, but not past `max_bytes`.

        Put all that the download needs in the attachment's `ref`, and raise `AttachmentRefused` past the cap.
        """
        async with self.bench(hook="fetch_attachment") as bench:
            file = bench.driver.sample_file
            async with bench.serving():
                carrier = await bench.hear_file()
            offered = {"message": carrier, "attachment": carrier.attachments[0]}
            async with bench.serving():
                data = await bench.call("fetch_attachment", **offered, max_bytes=len(file.data))
                expect(data == file.data, "the bytes differ")
                try:
                    await bench.call("fetch_attachment", **offered, max_bytes=len(file.data) - 1)
                except AttachmentRefused:
                    return
                raise AssertionError("a file of one byte more than `max_bytes` was returned")
