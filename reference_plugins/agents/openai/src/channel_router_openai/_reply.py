"""What a finished completion means for the chat."""

from collections.abc import Sequence

from channel_router_openai._completion import Completion
from channel_router_openai._failures import Cause, PromptRefused, Unfinished
from channel_sdk import ChannelMessage, ChannelRouterError, NoAnswer
from channel_sdk.tags import visible_reply

#: Characters that any model has room for. If fewer overflow, the settings are at fault and not the sender.
SHORT_QUESTION = 500

CUT_NOTE = "\n\n(The reply was cut short at the length limit.)"

EMPTY_NOTICE = "Sorry, the model gave no answer. Please try again."
FILTER_NOTICE = "Sorry, I cannot answer that: the model's content filter stopped it."
LIMIT_NOTICE = "Sorry, the model reached its length limit before it had an answer."
CALLS_NOTICE = "Sorry, the model used up its tool calls before it had an answer."
TOO_LONG_NOTICE = "Sorry, that is too long for the model. Please send something shorter."


def reply_of(
    completion: Completion, tags: Sequence[str], message: ChannelMessage, *, is_reasoning: bool
) -> str:
    """Return the text for the router, or raise `NoAnswer`. `is_reasoning` is for a cut text with no tags."""
    text = completion.text
    visible = visible_reply(text, tags)
    if completion.was_filtered:
        raise Unfinished("the endpoint's content filter stopped the reply (content_filter)", FILTER_NOTICE)
    if completion.reached_limit:
        if not visible or (is_reasoning and "think" in map(str.casefold, tags)):
            raise Unfinished("the model reached its length limit before any answer", LIMIT_NOTICE)
        # The router strips what it gets, so it gets the model's own text unless that would hide the note.
        noted = text.rstrip() + CUT_NOTE
        return noted if visible_reply(noted, tags) == visible + CUT_NOTE else visible + CUT_NOTE
    # An operator's task may allow silence, but a reply that is merely empty must show as a failure.
    may_be_silent = text.rstrip().endswith("NO_REPLY") if message.is_from_operator else message.is_group
    if not visible and not may_be_silent and not _chooses_silence(text, tags):
        raise NoAnswer("the model's reply was empty, only reasoning or only NO_REPLY", EMPTY_NOTICE)
    return text


def check_requests(completion: Completion) -> None:
    """No call of a response that was cut may run, since its arguments may be cut too."""
    if completion.was_filtered:
        raise Unfinished("the endpoint's content filter stopped a tool call (content_filter)", FILTER_NOTICE)
    if completion.reached_limit:
        raise Unfinished("the model reached its length limit in a tool call", LIMIT_NOTICE)


def final_error(refusal: PromptRefused, question: str) -> ChannelRouterError:
    """Return the error for a prompt that is refused with nothing left to leave out."""
    if refusal.cause is Cause.LENGTH and len(question) < SHORT_QUESTION:
        return refusal
    notice = {Cause.LENGTH: TOO_LONG_NOTICE, Cause.FILTER: FILTER_NOTICE}.get(refusal.cause)
    return NoAnswer(str(refusal), notice) if notice else refusal


def _chooses_silence(text: str, tags: Sequence[str]) -> bool:
    """Whether a hidden text has an `<internal>` block, which is how the system prompt says to stay silent."""
    return bool(visible_reply(text, [tag for tag in tags if tag.casefold() != "internal"]))
