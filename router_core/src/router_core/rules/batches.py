"""Which of a sender's messages were sent in one go, and how many may be joined."""

import sys
from collections.abc import Sequence
from datetime import timedelta

from channel_sdk import ChannelManifest, ChannelMessage, text_length
from router_core.model.messages import size_of
from router_core.model.policy import NEVER_CUT, Policy
from router_core.rules.commands import recognise

#: Of the messages that are joined into one. The characters are about 25,000 tokens.
MAX_PARTS = 100
MAX_JOINED_CHARACTERS = 100_000
#: In a backlog, messages arrive together that were sent hours apart.
MAX_GAP = timedelta(seconds=30)
#: Room for a mention, a yes and a code.
MAX_ANSWER_LENGTH = 100


def cut_lengths(manifest: ChannelManifest) -> range:
    """The lengths of a message that may be a piece of a paste. Clients cut at a space before the limit."""
    if manifest.paste_cut_length is not None:
        return range(manifest.paste_cut_length, sys.maxsize) if manifest.paste_cut_length else NEVER_CUT
    limit = manifest.max_message_length
    return range(limit - limit // 10, limit + 1) if limit else NEVER_CUT


def may_go_on(policy: Policy, message: ChannelMessage) -> bool:
    """Whether another part may follow it."""
    return not message.replaces and (bool(message.batch_id) or _is_cut(policy, message))


def continues(
    policy: Policy, parts: Sequence[ChannelMessage], message: ChannelMessage, *, is_asking: bool
) -> bool:
    """Whether it is the next of these parts, which its sender has just sent."""
    last = parts[-1]
    if message.replaces or message.thread_id != last.thread_id or not fit_together([*parts, message]):
        return False
    if message.time - last.time > MAX_GAP:
        return False
    if message.batch_id and last.batch_id:
        return message.batch_id == last.batch_id
    may_be_answer = is_asking and len(message.content) <= MAX_ANSWER_LENGTH
    return _is_cut(policy, last) and not (may_be_answer or recognise(policy, message))


def fit_together(parts: Sequence[ChannelMessage]) -> bool:
    return len(parts) <= MAX_PARTS and sum(map(size_of, parts)) <= MAX_JOINED_CHARACTERS


def _is_cut(policy: Policy, message: ChannelMessage) -> bool:
    is_typed = not (message.is_bot or message.is_from_me)
    return is_typed and text_length(message.content, policy.length_unit) in policy.cut_lengths
