"""Faulty channels that get an operator's `send` or `forget` wrong."""

import asyncio

from kit_faults import caught_by
from kit_plugins import KeepingPager, SocketPager

from channel_sdk import PermanentError, hookimpl

FORGET = "forget_erases_what_is_kept"
UNPROMPTED, MISTYPED = "send_that_answers_nothing_arrives_or_is_refused", "mistyped_id_is_permanent"


@caught_by(FORGET, "`fetch_message` still gives the text", "sender_id")
@caught_by(FORGET, "`fetch_message` still gives the text", "chat_id")
class KeepsItsMemory(KeepingPager):
    def erase_memory(self, sender_id, chat_id):
        pass


@caught_by(FORGET, "the text is still stored", "chat_id")
class ErasesOnlySenders(KeepingPager):
    async def erase_stored(self, sender_id, chat_id):
        await super().erase_stored(sender_id, None)


@caught_by(FORGET, "the text is still stored", "sender_id")
class ErasesOnlyWhileRunning(KeepingPager):
    async def erase_stored(self, sender_id, chat_id):
        if hasattr(self, "me"):
            await super().erase_stored(sender_id, chat_id)


@caught_by(FORGET, "AttributeError", "sender_id")
class NeedsItsConnection(KeepingPager):
    async def erase_stored(self, sender_id, chat_id):
        await self.request("me")
        await super().erase_stored(sender_id, chat_id)


@caught_by(FORGET, "`forget` opened", "sender_id")
class ConnectsToErase(KeepingPager):
    async def erase_stored(self, sender_id, chat_id):
        if not hasattr(self, "me"):
            self.task = asyncio.create_task(asyncio.sleep(1))
        await super().erase_stored(sender_id, chat_id)


@caught_by(FORGET, "`forget` returned int", "sender_id")
class ReturnsACount(KeepingPager):
    @hookimpl(specname="forget")
    async def erase(self, sender_id, chat_id):
        await super().erase(sender_id, chat_id)
        return 1


@caught_by(UNPROMPTED, "AttributeError")
class NeedsAMessageToAnswer(SocketPager):
    @hookimpl
    async def send_message(self, text, reply_to):
        return await super().send_message(reply_to.chat_id, text, reply_to.thread_id, ())


@caught_by(UNPROMPTED, r"it landed in \[None\]")
class TakesTheThreadFromTheMessage(SocketPager):
    @hookimpl
    async def send_message(self, chat_id, text, reply_to):
        return await super().send_message(chat_id, text, reply_to and reply_to.thread_id, ())


@caught_by(UNPROMPTED, "it was refused: unknown chat")
class KnowsChatsOnlyUntilARestart(SocketPager):
    has_heard = False

    async def read(self, event, emit):
        self.has_heard = "text" in event
        await super().read(event, emit)

    async def post(self, **body):
        if not self.has_heard:
            raise PermanentError("unknown chat")
        return await super().post(**body)


@caught_by(MISTYPED, "did not raise it")
class ReadsOnlyTheFirstWord(SocketPager):
    async def post(self, chat, **body):
        return await super().post(chat=chat.split()[0], **body)


@caught_by(MISTYPED, "ValueError: a key is text of at most")
class PutsTheThreadIntoAKey(SocketPager):
    async def post(self, thread, **body):
        await self.host.storage.get(f"thread:{thread}")
        return await super().post(thread=thread, **body)
