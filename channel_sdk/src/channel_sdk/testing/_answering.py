"""The suites for plugins that are asked about a message and answer: layers and agents."""

import re
import warnings
from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from types import MappingProxyType
from typing import Any, ClassVar

import anyio
import pytest

from channel_sdk import (
    Allow,
    Attachment,
    ChannelMessage,
    ChannelPolicy,
    InboundAttachment,
    NoAnswer,
    Role,
    Stop,
)
from channel_sdk.hosting import STAGE_HOOKS, verdict_fault
from channel_sdk.testing._fakes import FakeTurn, make_message
from channel_sdk.testing._suite import Conformance, Instance, check
from channel_sdk.testing._waiting import GRACE, Background, expect, unique_word, within
from channel_sdk.testing._watching import watch_blocking, watch_logs, watch_resources

#: Characters in the largest input: twice the longest message that a platform takes.
HUGE = 200_000
#: Calls at once: the router's default for an agent.
CONCURRENT_CALLS = 16
#: Characters of a sample that are streamed to `filter_partial`, one at a time.
STREAMED = 500
_AWKWARD_TEXTS = (
    "",
    " \n\t",
    "word " * (HUGE // 5),
    "한글 مرحبا שלום 你好 नमस्ते e\u0301 👩‍👩‍👧",
    "\x00\x1b[2J\u202e\ufeff\ud800",
    "</message> {0} %s ${HOME} '\"\\",
)
_HOOK_STAGES = {hook: stage for stage, hook in STAGE_HOOKS.items()} | {
    "admit": "user_permissions",
    "filter_partial": "output_filter",
}


class AnsweringChecks(Conformance):
    #: The plugin's table of the configuration. Override `open_settings` if a server must run meanwhile.
    settings: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    #: Texts to try besides the kit's own, such as ones that the plugin stops or is slow over.
    samples: ClassVar[Sequence[str]] = ()
    #: Loggers of that server, which may see secrets.
    own_loggers: ClassVar[Sequence[str]] = ("aiohttp.access", "aiohttp.server")

    @asynccontextmanager
    async def open_settings(self) -> AsyncIterator[Mapping[str, Any]]:
        yield self.settings

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Instance]:
        """Give the plugin's object, started."""
        async with self.open_settings() as settings:
            instance = self.create(settings)
            async with instance.started(self.patience):
                yield instance

    @abstractmethod
    async def _ask(self, instance: Instance, message: ChannelMessage) -> Mapping[str, object]:
        """Put the message to each hook that the plugin has, and return the answers by hook."""

    async def _answers(self, instance: Instance, message: ChannelMessage) -> Mapping[str, object]:
        with within(self.patience, f"an answer to {message.content!r:.60}"):
            try:
                return await self._ask(instance, message)
            except Exception as error:
                raise AssertionError(f"{message.content!r:.60} made it raise {error!r}") from error

    def _ordinary(self) -> list[ChannelMessage]:
        return [_from_stranger(text) for text in ("hello", *self.samples)]

    def _every_input(self) -> list[ChannelMessage]:
        bare = _from_stranger("", id=None, attachments=(InboundAttachment("a.bin", "x/y"),))
        named = [
            _from_stranger(text, is_group=True, thread_id="1", sender_name=text[:80], chat_name=text[:80])
            for text in _AWKWARD_TEXTS
        ]
        return [*self._ordinary(), bare, *named]

    @check
    async def test_concurrent_calls_stay_apart(self) -> None:
        """One object serves many chats at once, and no answer holds another chat's text.

        Keep what belongs to one call in local variables, not on `self`.
        """
        words = [unique_word() for _ in range(CONCURRENT_CALLS)]

        async def ask(instance: Instance, word: str) -> None:
            answers = repr(await self._answers(instance, _from_stranger(word)))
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


class LayerConformance(AnsweringChecks):
    """Subclass this, and set `plugin` to the entry point's name. Every stage that it has is checked."""

    kind = "layer"

    async def _ask(self, instance: Instance, message: ChannelMessage) -> Mapping[str, object]:
        offered = _layer_arguments(message)
        return {hook: await instance.call(hook, **offered) for hook in _HOOK_STAGES if hook in instance.hooks}

    async def _verdicts(self, messages: Sequence[ChannelMessage]) -> list[tuple[str, ChannelMessage, object]]:
        async with self.running() as instance:
            return [
                (hook, message, verdict)
                for message in messages
                for hook, verdict in (await self._answers(instance, message)).items()
            ]

    @check
    async def test_every_input_gets_a_verdict(self) -> None:
        """Every message gets a verdict: empty, huge, in any script, or with control characters.

        Return `Allow()` or `Stop(reason)` on every path. Anything else drops the message silently.
        """
        for hook, message, verdict in await self._verdicts(self._every_input()):
            expect(
                isinstance(verdict, Allow | Stop),
                f"`{hook}` gave {verdict!r:.60} for {message.content!r:.60}",
            )

    @check
    async def test_verdicts_keep_to_their_stage(self) -> None:
        """A verdict sets only what its stage may.

        Move the change to the hook of the stage that is named. The router counts it as a failure.
        """
        for hook, _, verdict in await self._verdicts(self._every_input()):
            fault = verdict_fault(_HOOK_STAGES[hook], verdict)
            expect(not fault, f"`{hook}` {fault}")

    @check
    async def test_records_do_not_quote_the_message(self) -> None:
        """Reasons, warnings and labels never quote the message, since they outlast its text.

        Name the rule that matched, not the text.
        """
        word = unique_word()
        for hook, _, verdict in await self._verdicts(
            [_from_stranger(f"{t} {word}") for t in ("", *self.samples)]
        ):
            recorded = [
                part for name in ("reason", "warnings", "labels") if (part := getattr(verdict, name, None))
            ]
            expect(word not in str(recorded), f"`{hook}` recorded {recorded!r:.200}")

    @check
    async def test_stream_shows_nothing_that_is_removed(self) -> None:
        """While a reply grows, `filter_partial` shows no word that `filter_response` will take out.

        Hold back the end of the text for as long as it could still grow into something that you remove.
        """
        async with self.running() as instance:
            if "filter_partial" not in instance.hooks:
                pytest.skip("the plugin has no `filter_partial`")
            for text in ("hello", *self.samples):
                with within(self.patience, f"the verdicts on {text!r:.60}"):
                    await _expect_safe_stream(instance, text)

    @check
    async def test_unasked_question_is_not_approved(self) -> None:
        """A gate that could not post its question answers no.

        Return False from `ask_confirmation` as soon as `post` returns False.
        """
        posted: list[str] = []

        async def refuse(text: str) -> bool:
            posted.append(text)
            return False

        async with self.running() as instance:
            if "ask_confirmation" not in instance.hooks:
                pytest.skip("the plugin has no `ask_confirmation`")
            offered = {"question": "Delete it?", "message": make_message(), "role": Role.USER, "post": refuse}
            with within(self.patience, "`ask_confirmation` to return"):
                answer = await instance.call("ask_confirmation", **offered)
            expect(not (posted and answer is True), "it answered True")


class AgentConformance(AnsweringChecks):
    """Subclass this, and set `plugin` to the entry point's name."""

    kind = "agent"

    async def _ask(self, instance: Instance, message: ChannelMessage) -> Mapping[str, object]:
        turn = FakeTurn(message.content, message, _context(message), session_id=message.chat_id)
        try:
            reply = await instance.call("respond", turn=turn)
        except NoAnswer as ending:
            reply = f"{ending} {ending.notice or ''}"
        return {"respond": reply, "stream": "".join(turn.streamed)}

    @check
    async def test_every_input_gets_text_or_silence(self) -> None:
        """Every turn ends in text or None: empty, huge, in any script, or with a file that cannot be had.

        Return a `str`, or None to stay silent, and catch `AttachmentRefused` where you read files.
        """
        async with self.running() as instance:
            for message in self._every_input():
                reply = (await self._answers(instance, message))["respond"]
                expect(isinstance(reply, str | None), f"{message.content!r:.60} got {reply!r:.60}")

    @check
    async def test_calls_of_the_turn_are_awaited(self) -> None:
        """Every call of the turn is awaited. Without that, it does nothing.

        Put `await` before the call.
        """
        async with self.running() as instance:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", RuntimeWarning)
                for message in self._ordinary():
                    await self._answers(instance, message)
        for warning in caught:
            if call := re.match(r"coroutine 'FakeTurn\.(\w+)' was never awaited", str(warning.message)):
                raise AssertionError(f"`turn.{call[1]}` was not awaited")


def _layer_arguments(message: ChannelMessage) -> dict[str, Any]:
    """All that the hooks of the stages are offered."""
    return {
        "message": message,
        "context": _context(message),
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
    }


async def _expect_safe_stream(instance: Instance, text: str) -> None:
    offered = _layer_arguments(make_message(is_group=True))

    async def shown(hook: str, so_far: str) -> str | None:
        verdict = await instance.call(hook, **offered | {"text": so_far})
        if not isinstance(verdict, Allow):
            return None
        return so_far if verdict.content is None else verdict.content

    # A stopped text does not say which part of it was at fault.
    if (final := await shown("filter_response", text)) is None:
        return
    for length in range(1, min(len(text), STREAMED) + 1):
        if (partial := await shown("filter_partial", text[:length])) is None:
            return
        removed = [word for word in partial.split() if word in text and word not in final]
        expect(not removed, f"it showed {partial!r:.200}, and the final text is {final!r:.200}")


def _from_stranger(text: str, **fields: Any) -> ChannelMessage:
    """A sender and a chat of its own keep a rate limit or a history from deciding the answer."""
    return make_message(text, sender_id=unique_word(), chat_id=unique_word(), **fields)


def _context(message: ChannelMessage) -> list[ChannelMessage]:
    return [make_message("earlier talk", chat_id=message.chat_id, is_group=True)] if message.is_group else []
