"""One turn: asking the model, running the tools that it calls, and asking again until it answers."""

from collections.abc import Mapping

import attrs

from channel_router_openai._completion import Completion
from channel_router_openai._config import (
    GROUP_EXAMPLE,
    OPERATOR_PROMPT,
    PROMPT_WITHOUT_INTERNAL,
    SYSTEM_PROMPT,
    TOOLS_PROMPT,
    Config,
)
from channel_router_openai._draft import Draft
from channel_router_openai._exchange import SILENCE, Part, as_messages
from channel_router_openai._failures import Cause, PromptRefused, Unfinished
from channel_router_openai._history import History
from channel_router_openai._prompt import Prompt, is_xml
from channel_router_openai._reasoning import ReasoningDetector
from channel_router_openai._reply import CALLS_NOTICE, check_requests, final_error, reply_of
from channel_router_openai._retrying import Failures, Retrier
from channel_router_openai._tool_registry import ToolRegistry, declaration
from channel_router_openai._tool_use import ToolUse
from channel_sdk import ChannelRouterError, Host, Json, NoAnswer, TemporaryError, Turn

#: Stands in the history for the reply of a turn that has begun to act, until it has one.
NO_REPLY_YET = "(I was cut off before I could answer.)"


class Responder:
    def __init__(
        self,
        turn: Turn,
        prompt: Prompt,
        config: Config,
        host: Host,
        history: History,
        retrier: Retrier,
        registry: ToolRegistry,
        reasoning: ReasoningDetector,
    ) -> None:
        self._turn, self._prompt, self._config, self._host = turn, prompt, config, host
        self._history, self._retrier, self._registry = history, retrier, registry
        self._before = prompt.history
        self._reasoning = reasoning
        self._draft = Draft(turn.stream, turn.internal_tags, may_stream=reasoning.may_stream)
        self._tool_use = ToolUse(turn, registry, config, host)

    async def answer(self) -> str | None:
        reply = self._draft.final(await self._run_rounds())
        await self._remember(reply)
        # After None, the router would send what an earlier try streamed.
        return reply if reply or self._draft.has_text else None

    async def _run_rounds(self) -> str:
        """Return the text of the model's last response."""
        while True:
            offered = self._registry.offer()
            tools = {"tools": [declaration(*each) for each in offered.items()]} if offered else {}
            if self._tool_use.is_at_limit:
                return await self._ask_without_tools(tools)
            if isinstance(response := await self._ask(tools), str):
                return response
            await self._draft.end_round(response.text)
            done = await self._tool_use.run(response, offered, lambda: self._remember(NO_REPLY_YET))
            self._prompt = attrs.evolve(self._prompt, rounds=[*self._prompt.rounds, done])

    async def _ask_without_tools(self, tools: Mapping[str, Json]) -> str:
        """Some servers refuse earlier calls in a request without tools, and others ignore `tool_choice`."""
        for fields in [{**tools, "tool_choice": "none"}, {}] if tools else [{}]:
            if isinstance(response := await self._ask(fields), str):
                return response
            await self._draft.end_round(response.text)
        raise NoAnswer("the model went on calling tools after max_tool_calls", CALLS_NOTICE)

    async def _ask(self, tools: Mapping[str, Json]) -> Completion | str:
        """Return a response that calls tools, or else the reply. No tool runs in here, so a retry is safe.

        Servers word an overflow in too many ways to list, so any failure that may be one is met with less.
        """
        failures, was_unfinished = Failures(), False
        first_error: ChannelRouterError | None = None
        while True:
            prompt = self._prompt
            try:
                completion = await self._retrier.complete(
                    self._messages(),
                    tools,
                    self._draft,
                    failures,
                    report=self._turn.report_usage,
                    can_shrink=prompt.can_shrink,
                )
                self._reasoning.observe(completion)
                response = self._read(completion)
            except PromptRefused as refusal:
                first_error = first_error or refusal
                smaller = prompt.halved()
                if prompt.has_images and not (smaller and refusal.cause is Cause.LENGTH):
                    smaller = prompt.without_images("not shown: the model did not accept it")
                if smaller is None:
                    raise final_error(refusal, self._turn.message.content) from None
                self._prompt = smaller
            except Unfinished as error:
                # Each of these tries costs a generation, so the second leaves out all history and context.
                smaller = prompt.alone() if was_unfinished else prompt.halved()
                if smaller is None:
                    raise
                await self._draft.break_off()
                self._prompt, was_unfinished, first_error = smaller, True, first_error or error
            else:
                if first_error:
                    self._host.logger.warning("answered from part of the prompt, since %s", first_error)
                return response

    def _read(self, completion: Completion) -> Completion | str:
        if completion.requests and self._config.mcp:
            check_requests(completion)
            return completion
        is_reasoning = self._reasoning.was_cut_while_reasoning(completion)
        return reply_of(completion, self._turn.internal_tags, self._turn.message, is_reasoning=is_reasoning)

    def _messages(self) -> list[Json]:
        config, prompt = self._config, self._prompt
        is_built_in = config.system_prompt == SYSTEM_PROMPT
        of_tools = TOOLS_PROMPT if is_built_in and config.mcp else ""
        of_operator = OPERATOR_PROMPT if config.system_prompt and self._turn.message.is_from_operator else ""
        # Where `<internal>` is not removed, the model must be neither told nor shown that it is.
        hides_internal = "internal" in map(str.casefold, self._turn.internal_tags)
        base = PROMPT_WITHOUT_INTERNAL if is_built_in and not hides_internal else config.system_prompt
        texts = base, of_tools, config.instructions, self._registry.note(), of_operator
        system = "\n\n".join(filter(None, texts)).strip()
        messages = [("system", system)] if system else []
        if is_xml(self._turn) and not prompt.history and is_built_in:
            messages += GROUP_EXAMPLE
        messages += as_messages(prompt.history, silence=SILENCE if hides_internal else "NO_REPLY")
        start = [{"role": role, "content": text} for role, text in (*messages, ("user", prompt.content()))]
        return start + [message for each in prompt.rounds for message in each.messages()]

    async def _remember(self, reply: str) -> None:
        parts = self._prompt.without_images("shown earlier, and no longer kept").parts()
        # With the prompt, since a model imitates its earlier replies, and would claim calls in this form.
        if record := self._tool_use.record():
            parts.append(Part(record))
        try:
            await self._history.save(self._turn, parts, reply, self._before)
        except TemporaryError as error:
            self._host.logger.warning("the turn goes on but will not be remembered: %s", error)
