"""Checks of buttons."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import attrs
import pytest

from channel_sdk import ChannelMessage, Choice, Piece, split_message, text_length
from channel_sdk.testing._bench import Bench
from channel_sdk.testing._channel_base import ChannelChecks, expect_fields, offers, require
from channel_sdk.testing._driver import Place, Said
from channel_sdk.testing._driver_errors import call_driver, in_driver
from channel_sdk.testing._suite import check
from channel_sdk.testing._waiting import eventually, expect, unique_word


class ChoiceChecks(ChannelChecks):
    @asynccontextmanager
    async def _with_buttons(self, hook: str | None = None) -> AsyncIterator[tuple[Bench, list[str]]]:
        """Give the running channel, and those of its sending hooks that take `choices`."""
        async with self.bench(hook=hook) as bench:
            taken = self.create(bench.driver.settings).hooks.parameters
            senders = [name for name in ("send_message", "send_messages") if "choices" in taken.get(name, ())]
            if not senders:
                pytest.skip("the plugin's sending hooks take no `choices`")
            require(bench.driver, "buttons")
            async with bench.serving():
                yield bench, senders

    @pytest.mark.parametrize("character", ["a", "한", "🚀"], ids=["ascii", "hangul", "emoji"])
    @check
    async def test_text_arrives_whole_with_its_buttons(self, character: str) -> None:
        """The longest text that may go with buttons arrives whole, and the buttons in their order.

        If the platform takes less text with buttons than without, declare `max_length_with_choices`.
        """
        async with self._with_buttons() as (bench, senders):
            for hook in senders:
                message, word = await bench.hear(), unique_word()
                room = await _limit(bench, message) - len(word)
                count, rest = divmod(room, text_length(character, bench.manifest.length_unit))
                await _offer(bench, hook, message, word + character * count + "z" * rest)

    @check
    async def test_click_is_the_clickers_message(self) -> None:
        """A click arrives as a message with the choice's text, from whoever clicked, that addresses the bot.

        Give it the question's chat and thread, an `id` of its own and `mentions_bot`, and no `quoted`.
        """
        async with self._with_buttons() as (bench, senders):
            for hook, place in ((hook, place) for hook in senders for place in _places(bench)):
                message = await bench.hear(place)
                clicker = await _somebody_else(bench, message) or message.sender_id
                _, _, choices = await _offer(bench, hook, message, unique_word())
                if not _shows_buttons(bench, message):
                    continue
                await _expect_click(bench, message, choices[-1], clicker)
                # On some platforms a click takes the buttons away.
                if choices[-1].label not in _labels(bench, message):
                    _, _, choices = await _offer(bench, hook, message, unique_word())
                await _expect_click(bench, message, choices[0], message.sender_id)

    @check
    async def test_removed_buttons_leave_the_text(self) -> None:
        """`remove_choices` takes the buttons off a question, and leaves its text as it was.

        Return the message's id from the send. If the platform's edit needs the text, give it as the send did.
        """
        async with self._with_buttons("remove_choices") as (bench, senders):
            for hook, place in ((hook, place) for hook in senders for place in _places(bench)):
                message = await bench.hear(place)
                message_id, piece, _ = await _offer(bench, hook, message, f"{unique_word()} a <b> & *c*")
                expect(isinstance(message_id, str), f"`{hook}` returned no id")
                before = [each.text for each in await call_driver(bench.driver.seen, message.chat_id)]
                await bench.send("remove_choices", message, message_id=message_id, **attrs.asdict(piece))
                await _expect_labels(bench, message, [])
                after = [each.text for each in await call_driver(bench.driver.seen, message.chat_id)]
                expect(after == before, f"the chat showed {before!r:.300}, and now shows {after!r:.300}")


def _places(bench: Bench) -> list[Place]:
    threads: list[Place] = [] if "threads" in bench.driver.lacks else ["thread"]
    return [*dict.fromkeys([bench.place("dm"), bench.place("group")]), *threads]


async def _limit(bench: Bench, message: ChannelMessage) -> int:
    limit = await bench.limit(message)
    return min(limit, bench.manifest.max_length_with_choices or limit)


async def _offer(
    bench: Bench, hook: str, message: ChannelMessage, text: str
) -> tuple[object, Piece, Sequence[Choice]]:
    """Send a question as the router does, and see it arrive. Return its id, last piece and choices."""
    # As many as there may be, and one with the longest label and text.
    choices = (
        Choice("Yes", f"yes {unique_word()}"),
        Choice("No", f"no {unique_word()}"),
        Choice(unique_word() * 2, f"{unique_word()} ".ljust(64, "x")),
    )
    limit, unit, markup = await _limit(bench, message), bench.manifest.length_unit, bench.manifest.markup
    pieces = (
        markup.render_literal(text, limit, unit)
        if markup
        else [*map(Piece, split_message(text, limit, unit))]
    )
    if hook == "send_messages":
        ids = await bench.send(hook, message, texts=[piece.text for piece in pieces], choices=choices)
        message_id = ids[-1] if ids else None
    else:
        for piece in pieces[:-1]:
            await bench.send(hook, message, **attrs.asdict(piece))
        message_id = await bench.send(hook, message, **attrs.asdict(pieces[-1]), choices=choices)
    await bench.wait_for(message, lambda seen: text in "".join(each.text.strip() for each in seen))
    if _shows_buttons(bench, message):
        await _expect_labels(bench, message, [choice.label for choice in choices])
    return message_id, pieces[-1], choices


def _shows_buttons(bench: Bench, message: ChannelMessage) -> bool:
    return not (message.is_group and "group_buttons" in bench.driver.lacks)


def _labels(bench: Bench, message: ChannelMessage) -> list[str]:
    with in_driver(bench.driver.choices):
        return list(bench.driver.choices(message.chat_id))


async def _expect_labels(bench: Bench, message: ChannelMessage, labels: list[str]) -> None:
    what = f"the buttons {labels}" if labels else "the buttons to go"
    # Those of an earlier question may still be shown before them.
    await eventually(lambda: _labels(bench, message)[-len(labels) :] == labels, what, bench.patience)


async def _somebody_else(bench: Bench, message: ChannelMessage) -> str | None:
    """Only `say_quoting` names a second person."""
    if not (message.is_group and offers(bench.driver, "quotes")):
        return None
    other, _ = await call_driver(bench.driver.say_quoting, word := unique_word(), unique_word())
    await bench.arrival(word)
    return other.sender_id if other.chat_id == message.chat_id else None


async def _expect_click(bench: Bench, asked: ChannelMessage, choice: Choice, sender_id: str) -> None:
    earlier = len(bench.emitted)
    await call_driver(bench.driver.click, asked.chat_id, choice.label, sender_id)
    [click, *_] = await eventually(
        lambda: [m for m in bench.emitted_with("")[earlier:] if not m.is_from_me],
        "the click to be emitted",
        bench.patience,
    )
    expect_fields(
        bench.driver,
        click,
        Said(asked.chat_id, sender_id, thread_id=asked.thread_id),
        content=choice.text,
        is_group=asked.is_group,
        mentions_bot=True,
        is_bot=False,
        quoted=None,
        replaces=None,
    )
    taken = [m.id for m in bench.emitted[:earlier] if m.chat_id == click.chat_id]
    expect(click.id is None or click.id not in taken, f"its id {click.id!r} is that of an earlier message")
