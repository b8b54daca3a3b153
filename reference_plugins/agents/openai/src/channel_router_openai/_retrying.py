"""Asking again until an outage is over."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import anyio
import attrs

from channel_router_openai._completion import Completion
from channel_router_openai._draft import Draft
from channel_router_openai._failures import Cause, PromptRefused, ServerFault, StreamCut, Unfinished
from channel_sdk import Backoff, ChannelRouterError, Host, Json, TemporaryError

if TYPE_CHECKING:
    from channel_router_openai._endpoint import Endpoint, Report

#: Seconds between tries. The longest is also how late an answer can be once the endpoint is back.
FIRST_WAIT, LONGEST_WAIT = 0.5, 5.0
#: Seconds between warnings, however many turns wait.
WARNING_INTERVAL = 60.0
#: Faults for one response, after which its prompt is suspected.
FAULTS_BEFORE_PING = 3
#: Cut streams for one response, after which the same prompt is not sent again.
MAX_CUTS = 3

BROKE_OFF_NOTICE = "Sorry, the model's answer broke off. Please try again."


@attrs.define
class Failures:
    """Counted for a whole response, so that each smaller prompt does not wait out the same tries again."""

    faults: int = 0
    cuts: int = 0


class Retrier:
    def __init__(self, endpoint: "Endpoint", host: Host) -> None:
        self._endpoint, self._host = endpoint, host
        self._warned_at: float | None = None
        self._has_warned = False

    async def complete(
        self,
        messages: Sequence[Json],
        tools: Mapping[str, Json],
        draft: Draft,
        failures: Failures,
        *,
        report: "Report",
        can_shrink: bool,
    ) -> Completion:
        """A fault is blamed on the prompt only if it `can_shrink`. Otherwise waiting is the only cure."""
        backoff = Backoff(FIRST_WAIT, LONGEST_WAIT)
        while True:
            takes_other_prompts = (
                can_shrink and failures.faults >= FAULTS_BEFORE_PING and await self._is_up(report)
            )
            try:
                completion = await self._try(messages, tools, draft, report)
            except TemporaryError as error:
                if isinstance(error, StreamCut):
                    failures.cuts += 1
                    if failures.cuts >= MAX_CUTS:
                        raise Unfinished(f"{error}, {failures.cuts} times", BROKE_OFF_NOTICE) from None
                elif isinstance(error, ServerFault):
                    if takes_other_prompts or error.cause is Cause.IMAGES:
                        raise PromptRefused(f"{error}, for this prompt", error.cause) from None
                    failures.faults += 1
                await self._wait(error, max(backoff.next_delay(), error.retry_after or 0))
            else:
                if self._has_warned:
                    self._has_warned = False
                    self._host.logger.info("the endpoint answers again")
                return completion

    async def _try(
        self, messages: Sequence[Json], tools: Mapping[str, Json], draft: Draft, report: "Report"
    ) -> Completion:
        try:
            return await self._endpoint.complete(messages, tools, draft.show, report)
        except ChannelRouterError:
            await draft.break_off()
            raise

    async def _wait(self, error: TemporaryError, seconds: float) -> None:
        now = anyio.current_time()
        # The router's time-out would end the turn too, but without the cause in its decision log.
        if now + seconds >= anyio.current_effective_deadline():
            raise TemporaryError(f"{error}; the turn's timeout leaves no time to ask again") from None
        if self._warned_at is None or now - self._warned_at >= WARNING_INTERVAL:
            self._warned_at, self._has_warned = now, True
            self._host.logger.warning("asking again until the turn's timeout, since %s", error)
        await anyio.sleep(seconds)

    async def _is_up(self, report: "Report") -> bool:
        try:
            await self._endpoint.ping(report)
        except ChannelRouterError:
            return False
        return True
