"""Whether a model's replies can be streamed without showing its reasoning."""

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
        if self._has_seen_unopened:
            return
        text = completion.text
        # Only a closer without an opener hides what stands before the text.
        if not visible_reply(_PROBE + text, ["think"]).startswith(_PROBE.strip()):
            self._has_seen_unopened = True
            self._host.logger.info(
                "replies are not streamed, since the model's reasoning has no opening tag: "
                "to stream them, turn on the server's reasoning parser"
            )
        elif text.strip() and not (completion.reached_limit or completion.was_filtered):
            self._has_seen_plain = True
