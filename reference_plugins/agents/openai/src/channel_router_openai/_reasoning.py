"""Keeps reasoning that has no opening tag out of the chat."""

from channel_router_openai._completion import Completion
from channel_sdk import Host
from channel_sdk.tags import visible_reply

_PROBE = "probe\n"


class ReasoningDetector:
    """A chat template may open the reasoning block itself. That text looks like an answer until it closes.

    So nothing is streamed until one whole response has shown that the model does not write this way. The
    result is not stored, since the server's settings can change while the router is down.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._has_seen_plain = self._has_seen_unopened = False

    @property
    def may_stream(self) -> bool:
        return self._has_seen_plain and not self._has_seen_unopened

    def observe(self, completion: Completion) -> None:
        if _has_unopened_reasoning(completion.text):
            if not self._has_seen_unopened:
                self._host.logger.info(
                    "replies are not streamed, since the model's reasoning has no opening tag: "
                    "to stream them, turn on the server's reasoning parser"
                )
            self._has_seen_unopened = True
        # Reasoning may be cut, or run into a tool call, before its closer.
        elif not (completion.reached_limit or completion.was_filtered or completion.requests):
            self._has_seen_plain |= bool(completion.text.strip())

    def was_cut_while_reasoning(self, completion: Completion) -> bool:
        """One plain answer rules this out, since a sender can get any model to write a closer."""
        always_reasons = self._has_seen_unopened and not self._has_seen_plain
        return always_reasons and completion.reached_limit and not _has_unopened_reasoning(completion.text)


def _has_unopened_reasoning(text: str) -> bool:
    """Only a closer without an opener hides what stands before the text."""
    return not visible_reply(_PROBE + text, ["think"]).startswith(_PROBE.strip())
