"""Token counts: whether to ask for them, and what they show of a prompt that the endpoint cut."""

from collections.abc import Iterator, Sequence

import attrs

from channel_router_openai._failures import Cause, OptionRefused, PromptRefused, ServerFault
from channel_sdk import ChannelRouterError, Host, Json
from channel_sdk.completions import Usage, least_tokens

#: Requests in a row that were answered only without `stream_options`, after which none has them.
MAX_REFUSALS = 3
#: Faults of an endpoint that has never taken `stream_options`, after which they are suspected.
FAULTS_BEFORE_SUSPICION = 3
#: A prompt that is cut keeps half a context. A lower count is a placeholder, or leaves out what was cached.
MIN_CUT_TOKENS = 500
#: Seconds between warnings of a cut prompt.
WARNING_INTERVAL = 3_600


class UsageOption:
    """Some endpoints refuse `stream_options`, and not all of those say so."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._was_taken = False
        self._refusals = self._faults = 0

    @property
    def is_wanted(self) -> bool:
        return self._refusals < MAX_REFUSALS

    def note_taken(self) -> None:
        self._was_taken, self._refusals = True, 0

    def note_refused(self) -> None:
        self._refusals += 1
        if self._refusals == MAX_REFUSALS:
            self._host.logger.warning(
                "the endpoint refuses stream_options, so tokens are counted only if it reports them unasked"
            )

    def suspect(self, error: ChannelRouterError) -> bool:
        """Take a request's error, and return whether to ask again without the option."""
        if isinstance(error, OptionRefused):
            return True
        if self._was_taken:
            return False
        if isinstance(error, ServerFault):
            self._faults += 1
            return self._faults > FAULTS_BEFORE_SUSPICION
        return isinstance(error, PromptRefused) and error.cause is Cause.UNKNOWN


class CutWarning:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._warned_at = float("-inf")

    def check(self, messages: Sequence[Json], usage: Usage) -> None:
        now = self._host.now().timestamp()
        if usage.input_tokens < MIN_CUT_TOKENS or 0 <= now - self._warned_at < WARNING_INTERVAL:
            return
        # A gateway may count the cached tokens apart.
        if usage.input_tokens + usage.cached_tokens < (least := sum(map(least_tokens, _texts(messages)))):
            self._warned_at = now
            self._host.logger.warning(
                "the endpoint read %d tokens of a prompt of over %d, so it may have cut the history or the "
                "system prompt: give the model a larger context (in Ollama, OLLAMA_CONTEXT_LENGTH)",
                usage.input_tokens,
                least,
            )


def highest(one: Usage, other: Usage) -> Usage:
    """Counts in a stream are running totals, and an event may lack some."""
    return Usage(*map(max, attrs.astuple(one), attrs.astuple(other)))


def _texts(messages: Sequence[Json]) -> Iterator[str]:
    """Without images, and without what came with tool calls, whose reasoning a chat template may drop."""
    for message in messages:
        if "tool_calls" not in message:
            content = message["content"]
            yield content if isinstance(content, str) else content[0]["text"]
