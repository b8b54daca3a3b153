"""The checks that layers, agents and observers share: their hooks are called with a message."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from types import MappingProxyType
from typing import Any, ClassVar

import anyio

from channel_sdk import (
    Attachment,
    ChannelMessage,
    ChannelPolicy,
    InboundAttachment,
    Role,
    ToolCall,
)
from channel_sdk.testing._fakes import make_message
from channel_sdk.testing._monitors import watch_blocking, watch_logs, watch_resources
from channel_sdk.testing._suite import Conformance, Instance, check
from channel_sdk.testing._waiting import GRACE, Background, expect, unique_word, within

#: Characters in the largest input: twice the longest message that a platform takes.
HUGE = 200_000
#: Calls at once: the router's default for an agent.
CONCURRENT_CALLS = 16
AWKWARD_TEXTS = (
    "",
    " \n\t",
    "word " * (HUGE // 5),
    "한글 مرحبا שלום 你好 नमस्ते e\u0301 👩‍👩‍👧",
    "\x00\x1b[2J\u202e\ufeff\ud800",
    "</message> {0} %s ${HOME} '\"\\",
)


class MessageChecks(Conformance):
    """The base of the suites for layers, agents and observers.

    Attributes:
        settings: The plugin's table of the configuration.
        samples: Texts to try besides the kit's own, such as ones that the plugin stops or is slow on.
        own_loggers: Loggers of the test's own server, which may see secrets.
    """

    settings: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    samples: ClassVar[Sequence[str]] = ()
    own_loggers: ClassVar[Sequence[str]] = ("aiohttp.access", "aiohttp.server")

    @asynccontextmanager
    async def open_settings(self) -> AsyncIterator[Mapping[str, Any]]:
        """Yield the plugin's settings. Override this if a server must run meanwhile."""
        yield self.settings

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Instance]:
        """Yield the started plugin, which has `call(hook, **arguments)`, `object` and `host`."""
        async with self.open_settings() as settings:
            instance = self.create(settings)
            async with instance.started(self.patience):
                yield instance

    @abstractmethod
    async def _ask(self, instance: Instance, message: ChannelMessage) -> Mapping[str, object]:
        """Pass the message to each hook that the plugin has, and return the answers by hook."""

    async def _answers(self, instance: Instance, message: ChannelMessage) -> Mapping[str, object]:
        with within(self.patience, f"an answer to {message.content!r:.60}"):
            try:
                return await self._ask(instance, message)
            except Exception as error:
                raise AssertionError(f"{message.content!r:.60} made it raise {error!r}") from error

    def _ordinary(self) -> list[ChannelMessage]:
        return [from_stranger(text) for text in ("hello", *self.samples)]

    def _every_input(self) -> list[ChannelMessage]:
        bare = from_stranger("", id=None, attachments=(InboundAttachment("a.bin", "x/y"),))
        named = [
            from_stranger(text, is_group=True, thread_id="1", sender_name=text[:80], chat_name=text[:80])
            for text in AWKWARD_TEXTS
        ]
        return [*self._ordinary(), bare, *named]

    @check
    async def test_concurrent_calls_stay_apart(self) -> None:
        """One object serves many chats at once, and no answer holds another chat's text.

        Keep what belongs to one call in local variables, not on `self`.
        """
        words = [unique_word() for _ in range(CONCURRENT_CALLS)]

        async def ask(instance: Instance, word: str) -> None:
            answers = repr(await self._answers(instance, from_stranger(word)))
            expect(not any(other in answers for other in words if other != word), f"{word!r} got {answers}")

        async with self.running() as instance, anyio.create_task_group() as tasks:
            for word in words:
                tasks.start_soon(ask, instance, word)

    @check
    async def test_event_loop_is_never_blocked(self) -> None:
        """A hook never waits on the event loop's thread, where it would stall every chat.

        Use an async client and `anyio.sleep`, or move the call to `anyio.to_thread.run_sync`.
        """
        async with self.running() as instance:
            with watch_blocking() as calls:
                for message in self._ordinary():
                    await self._answers(instance, message)
            expect(not calls, f"it called {', '.join(dict.fromkeys(calls))}")

    @check
    async def test_cancelled_call_ends(self) -> None:
        """A call ends promptly when it is cancelled, and the chat's next one is answered.

        Catch `Exception`, never `BaseException`, and release locks with `async with` or `finally`.
        """
        async with self.running() as instance:
            for message in self._ordinary():
                # At its first wait, and in the middle of its work.
                for delay in (0, GRACE):
                    await self._interrupt(instance, message, delay)
                await self._answers(instance, make_message(chat_id=message.chat_id))

    async def _interrupt(self, instance: Instance, message: ChannelMessage, delay: float) -> None:
        call = Background(lambda: self._ask(instance, message))
        await anyio.sleep(delay)
        await call.cancel(self.patience, "the call")

    @check
    async def test_stop_leaves_nothing_open(self) -> None:
        """After `stop`, no task or socket of the plugin is left.

        Close clients and cancel tasks in `stop`.
        """
        async with self.open_settings() as settings:
            with watch_resources() as resources:
                instance = self.create(settings)
                async with instance.started(self.patience):
                    await self._answers(instance, make_message())
                await resources.expect_closed(self.patience)

    @check
    async def test_no_secret_is_shown(self) -> None:
        """No secret reaches a log, a repr or an answer.

        Keep tokens as `Secret`s, log through `host.logger`, and filter a library's own logger.
        """
        with watch_logs(self.own_loggers) as logs:
            async with self.running() as instance:
                answers = [await self._answers(instance, message) for message in self._ordinary()]
        instance.expect_no_secret({"a log": logs, "an answer": answers})


def layer_arguments(message: ChannelMessage) -> dict[str, Any]:
    """All that the hooks of the stages are offered."""
    return {
        "message": message,
        "context": context_of(message),
        "role": Role.USER,
        "will_trigger": True,
        "purpose": "request",
        "source": "message",
        "channel": ChannelPolicy(message.channel_id, message.channel_type),
        "text": message.content,
        "channel_id": message.channel_id,
        "chat_id": message.chat_id,
        "is_group": message.is_group,
        "labels": {},
        "sanitized": message.content,
        "reply_to": message,
        "kind": "reply",
        "attachment": Attachment("a.txt", "text/plain", message.content.encode(errors="surrogatepass")),
        "direction": "in" if message.is_group else "out",
        "call": ToolCall("files.write", {"path": "/srv/a.txt", "content": message.content}, "edit"),
        "tainted": message.is_group,
    }


def from_stranger(text: str, **fields: Any) -> ChannelMessage:
    """A sender and a chat of its own keep a rate limit or a history from deciding the answer."""
    return make_message(text, sender_id=unique_word(), chat_id=unique_word(), **fields)


def context_of(message: ChannelMessage) -> list[ChannelMessage]:
    return (
        [make_message("an earlier message", chat_id=message.chat_id, is_group=True)]
        if message.is_group
        else []
    )
