"""Edits, deletes and blocks: changes to what a conversation holds for the agent to read."""

from collections.abc import Callable

import attrs

from channel_sdk import ChannelMessage, Outcome, Quote
from router_core import notices
from router_core.chat.conversation import Conversation, Held
from router_core.chat.events import Halt, Screening, SenderForgotten
from router_core.chat.shared import Shared
from router_core.model.jobs import Context
from router_core.model.messages import is_among, joined, with_quotes
from router_core.model.plan import Plan
from router_core.rules import quotes
from router_core.rules.batches import fit_together
from router_core.rules.triggers import evaluate

SENDER_BLOCKED = "its sender was blocked"
ALREADY_READ = "an edit of a message that the agent is not waiting to read"


def drop_context(
    conversation: Conversation, is_unwanted: Callable[[ChannelMessage], bool], plan: Plan
) -> None:
    """Context that has left the buffer may still be waiting for the agent, or be put back."""
    if any(map(is_unwanted, buffered := conversation.buffer.messages)):
        conversation.buffer.keep(tuple(message for message in buffered if not is_unwanted(message)))
    for turn in conversation.turns:
        if any(map(is_unwanted, turn.context)):
            turn.context = tuple(message for message in turn.context if not is_unwanted(message))
            plan.update.append(turn.job())


def forget_sender(conversation: Conversation, event: SenderForgotten, plan: Plan) -> None:
    drop_context(conversation, lambda message: message.sender_id == event.sender_id, plan)
    if event.is_block:
        conversation.drop(conversation.turns, event.sender_id, SENDER_BLOCKED, plan)
        _omit_quotes(conversation, lambda quote: quote.sender_id == event.sender_id, quotes.WITHHELD, plan)
    else:  # a later block must still find their turns, and what is quoted of them
        conversation.shared.note_senders(message for _, message in conversation.held())


def match_edit(screening: Screening, found: tuple[Held, ChannelMessage] | None, shared: Shared) -> None:
    """Before the stages. `found` is the edit's original, if a conversation still has it."""
    edit = screening.message
    if edit.timestamp and edit.replaces:
        key, latest = (edit.chat_id, edit.sender_id, edit.replaces), shared.edited_at
        if edit.timestamp < latest.get(key, edit.timestamp):
            screening.halt = Halt(Outcome.IGNORED, "a later edit has overtaken it")
            return
        latest[key] = edit.timestamp
    if found is None:
        return
    kind, original = found
    if original.sender_id != edit.sender_id:
        screening.halt = Halt(Outcome.IGNORED, "an edit of someone else's message")
    elif kind == "read":
        screening.halt = Halt(Outcome.IGNORED, ALREADY_READ)
    else:
        screening.edits = kind
        screening.message = with_quotes(
            attrs.evolve(edit, thread_id=original.thread_id), original.quotes or edit.quotes
        )
        if kind == "request":  # the agent is to read it, whether or not it still names the bot
            screening.will_trigger, screening.trigger_reason = True, ""


def edit(conversation: Conversation, screening: Screening, plan: Plan) -> Halt:
    [new] = screening.parts
    kind, old = next((held for held in conversation.held() if held[1].id == new.id), ("read", new))
    if kind == "read":
        return Halt(Outcome.IGNORED, ALREADY_READ)
    new = attrs.evolve(new, timestamp=old.timestamp, received_at=old.received_at)
    for turn in conversation.turns:
        if is_among(old, turn.parts) and not fit_together(
            [new if part is old else part for part in turn.parts]
        ):
            refuse_edit(conversation, screening, plan)
            return Halt(Outcome.REJECTED, "it makes its turn too long", notice=notices.MESSAGE_TOO_LONG)
        if is_among(old, turn.messages):
            turn.labels = turn.labels.joined(screening.labels)
        turn.is_changed |= is_among(old, turn.context + turn.messages)
    conversation.shared.note_senders([new])
    _rewrite(conversation, lambda message: new if message is old else quotes.with_edit(message, new), plan)
    return Halt(
        Outcome.EDITED, "replaces a buffered message" if kind == "talk" else "replaces a waiting request"
    )


def refuse_edit(conversation: Conversation, screening: Screening, plan: Plan) -> None:
    """The old words are no longer the sender's, and the new ones may not be read."""
    original_id = screening.message.replaces
    if any(kind != "read" and message.id == original_id for kind, message in conversation.held()):
        _take_out(conversation, original_id, "an edit of it was stopped", plan)
        _omit_quotes(conversation, lambda quote: quote.id == original_id, quotes.WITHHELD, plan)


def delete(conversation: Conversation, message_id: str, plan: Plan) -> None:
    _take_out(conversation, message_id, "its message was deleted", plan)
    delete_quotes(conversation, lambda quote: quote.id == message_id, plan)


def delete_quotes(conversation: Conversation, is_unwanted: Callable[[Quote], bool], plan: Plan) -> None:
    _omit_quotes(conversation, is_unwanted, quotes.DELETED, plan)


def _take_out(conversation: Conversation, message_id: str | None, reason: str, plan: Plan) -> None:
    """A turn goes on with its other parts, if those still ask for it."""
    drop_context(conversation, lambda message: message.id == message_id, plan)
    for turn in conversation.turns:
        rest = tuple(message for message in turn.messages if message.id != message_id)
        if len(rest) == len(turn.messages) or turn.drop_reason:
            continue
        if rest and not turn.has_side_effect and evaluate(conversation.policy.trigger, joined(rest))[0]:
            turn.set_messages(rest)
            turn.is_changed = True
        else:
            conversation.buffer.take_back(turn)  # at once, since people delete a request to ask it anew
            turn.drop_reason, turn.context = reason, ()
        plan.update.append(turn.job())
        if turn.is_running:
            conversation.cancel(turn, plan)


def _omit_quotes(
    conversation: Conversation, is_unwanted: Callable[[Quote], bool], note: str, plan: Plan
) -> None:
    if any(message.quoted for _, message in conversation.held()):
        _rewrite(conversation, lambda message: quotes.without_quotes(message, is_unwanted, note), plan)


def _rewrite(
    conversation: Conversation, change: Callable[[ChannelMessage], ChannelMessage], plan: Plan
) -> None:
    def changed(old: Context, spent: Context) -> tuple[Context, Context]:
        new = tuple(map(change, old))
        return new, tuple(now for was, now in zip(old, new, strict=True) if is_among(was, spent))

    buffer = conversation.buffer
    buffered, buffer.spent = changed(buffer.messages, buffer.spent)
    buffer.keep(buffered)
    for turn in conversation.turns:
        (context, spent), messages = changed(turn.context, turn.spent), tuple(map(change, turn.messages))
        if (context, messages) != (turn.context, turn.messages):
            turn.context, turn.spent = context, spent
            turn.set_messages(messages)
            plan.update.append(turn.job())
