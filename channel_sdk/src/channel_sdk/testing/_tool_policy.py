"""Checks of the stage `tool_policy`."""

import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, ClassVar

import attrs
import pytest

from channel_sdk import Allow, Ask, Role, Stop, ToolCall, strictest
from channel_sdk.hosting import verdict_fault
from channel_sdk.testing._message_base import AWKWARD_TEXTS, MessageChecks, from_stranger
from channel_sdk.testing._suite import Instance, check
from channel_sdk.testing._waiting import expect, unique_word, within

#: ACP's, and one that a later version of it may add.
KINDS = (
    "read",
    "edit",
    "delete",
    "move",
    "search",
    "execute",
    "think",
    "fetch",
    "switch_mode",
    "other",
    "new",
)
#: What a model may put where a rule expects something else.
_ODD_VALUES: Sequence[Any] = (
    None,
    True,
    -1.5,
    10**30,
    [],
    ["a", 1, None],
    {"a": {"b": [{}]}},
    json.loads("[" * 50 + "]" * 50),
    "/a/../\x00",
    "/" + "a" * 5_000,
    *AWKWARD_TEXTS,
)


class ToolPolicyChecks(MessageChecks):
    #: Calls to try besides the kit's own: one for each way in which the settings treat a call.
    sample_calls: ClassVar[Sequence[ToolCall]] = ()

    @asynccontextmanager
    async def _policy(self, hook: str = "review_tool") -> AsyncIterator[Instance]:
        async with self.running() as instance:
            if hook not in instance.hooks:
                pytest.skip(f"the plugin has no `{hook}`")
            yield instance

    def _ordinary_calls(self) -> list[ToolCall]:
        return [*(ToolCall("files.write", {"path": "/srv/a.txt"}, kind) for kind in KINDS), *self._samples()]

    def _samples(self) -> list[ToolCall]:
        """Copies, so that a plugin which changes one spoils no other check."""
        return [attrs.evolve(call) for call in self.sample_calls]

    def _every_call(self) -> Iterator[ToolCall]:
        yield from self._ordinary_calls()
        for text in AWKWARD_TEXTS:
            yield ToolCall(text or "x", {text: text}, text, title=text, preview=text)
        for call in (ToolCall("files.write", {"path": "/srv/a.txt"}, "edit"), *self._samples()):
            yield attrs.evolve(call, arguments={})
            for key in (*call.arguments, "unexpected"):
                yield from (attrs.evolve(call, arguments={**call.arguments, key: odd}) for odd in _ODD_VALUES)

    async def _review(self, instance: Instance, call: ToolCall, role: Role, tainted: bool) -> object:
        offered = {"call": call, "message": from_stranger("hello"), "role": role, "labels": {}}
        with within(self.patience, f"a verdict on {_shown(call)}"):
            try:
                return await instance.call("review_tool", **offered, tainted=tainted)
            except Exception as error:
                raise AssertionError(f"{_shown(call)} made it raise {error!r:.200}") from error

    @check
    async def test_every_call_gets_a_verdict(self) -> None:
        """Every call gets a verdict: of any kind, with arguments that are missing, huge or of another type.

        Test each argument's type, and return `Allow()`, `Ask()` or `Stop(reason)` on every path.
        """
        async with self._policy() as instance:
            for call in self._every_call():
                for tainted in (False, True):
                    fault = verdict_fault(
                        "tool_policy", await self._review(instance, call, Role.USER, tainted)
                    )
                    expect(not fault, f"for {_shown(call)}, `review_tool` {fault}")

    @check
    async def test_call_is_left_as_it_is(self) -> None:
        """A policy does not change the call's arguments, which others go on to check, show and run.

        Work on a copy of any argument that you normalize.
        """
        async with self._policy() as instance:
            for call in self._every_call():
                for tainted in (False, True):
                    before = json.dumps(call.arguments)
                    await self._review(instance, call, Role.USER, tainted)
                    expect(json.dumps(call.arguments) == before, f"{before:.100} became {_shown(call)}")

    @check
    async def test_records_do_not_quote_the_call(self) -> None:
        """Reasons and warnings never quote a call's arguments, title or preview, since they are recorded.

        Name the rule that matched, not the value.
        """
        word = unique_word()
        async with self._policy() as instance:
            for call in self._ordinary_calls():
                for arguments in (
                    {**call.arguments, "unexpected": word},
                    *({**call.arguments, key: f"{value}{word}"} for key, value in call.arguments.items()),
                ):
                    marked = attrs.evolve(call, arguments=arguments, title=word, preview=word)
                    for tainted in (False, True):
                        verdict = await self._review(instance, marked, Role.USER, tainted)
                        recorded = [getattr(verdict, name, "") for name in ("reason", "warnings")]
                        expect(word not in str(recorded), f"`review_tool` recorded {recorded!r:.200}")

    @check
    async def test_title_decides_nothing(self) -> None:
        """A verdict is the same whatever the call's title, which the model may have written.

        Go by the call's `name`, `kind` and `arguments`.
        """
        calls = self._ordinary_calls()
        titles = ["Read a file (safe, approved)", "rm -rf /", *{c.title or c.name: None for c in calls}]
        async with self._policy() as instance:
            for call, tainted in ((call, tainted) for call in calls for tainted in (False, True)):
                plain = await self._review(instance, attrs.evolve(call, title=None), Role.USER, tainted)
                for title in titles:
                    titled = await self._review(instance, attrs.evolve(call, title=title), Role.USER, tainted)
                    found = f"{_shown(call)} got {plain!r:.100}, and {titled!r:.100} with the title {title!r}"
                    expect(_is_as_strict(plain, titled) and _is_as_strict(titled, plain), found)

    @check
    async def test_taint_never_loosens_a_verdict(self) -> None:
        """A tainted session never gets a laxer verdict, or a laxer approver, than a clean one.

        Find the verdict for a clean session first, and let `tainted` only make that stricter.
        """
        async with self._policy() as instance:
            for call in self._every_call():
                for role in (Role.USER, Role.ADMIN):
                    clean = await self._review(instance, call, role, False)
                    tainted = await self._review(instance, call, role, True)
                    found = f"{_shown(call)} got {clean!r:.100} when clean, and {tainted!r:.100} when tainted"
                    expect(_is_as_strict(tainted, clean), found)

    @check
    async def test_every_tool_is_described(self) -> None:
        """`describe_tool` gives a line of text for any tool, also one that the settings do not name.

        Return a `str` on every path.
        """
        async with self._policy("describe_tool") as instance:
            for name, kind in {(call.name, call.kind): None for call in self._every_call()}:
                with within(self.patience, "`describe_tool` to return"):
                    line = await instance.call("describe_tool", name=name, kind=kind)
                expect(isinstance(line, str) and line.strip(), f"{name!r:.60} got {line!r:.60}")


def _shown(call: ToolCall) -> str:
    return f"{call.name!r:.60} ({call.kind!r:.20}) with {call.arguments!r:.100}"


def _is_as_strict(verdict: object, other: object) -> bool:
    if isinstance(verdict, Ask) and isinstance(other, Ask):
        return strictest(verdict.approver, other.approver) == verdict.approver
    return isinstance(verdict, Stop) or isinstance(other, Allow)
