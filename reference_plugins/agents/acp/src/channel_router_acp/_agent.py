"""The agent that the router calls."""

import logging
from collections.abc import AsyncIterator, Set
from contextlib import asynccontextmanager
from functools import partial

import anyio
from acp import RequestError
from pydantic import ValidationError

from channel_router_acp._blocks import prompt_blocks
from channel_router_acp._call_reporter import CallReporter
from channel_router_acp._calls import ToolCalls
from channel_router_acp._config import Config
from channel_router_acp._errors import AgentFailed, LoginNeeded, PromptFailed
from channel_router_acp._login import AUTH_REQUIRED
from channel_router_acp._notice import Notices
from channel_router_acp._process import AgentProcess
from channel_router_acp._prompt import Prompt
from channel_router_acp._reply import Reply
from channel_router_acp._senders import erase_senders, note_senders, sessions_with_senders
from channel_router_acp._sessions import Sessions, take_stored_id
from channel_router_acp._taint import erase_taint
from channel_sdk import ChannelRouterError, Host, Turn, hookimpl

#: Seconds for the agent to start and answer `initialize`: enough for a launcher that first installs it.
START_SECONDS = 50.0

_METHOD_NOT_FOUND = -32601
_RESTARTED = "The agent could not resume the earlier conversation, so this is a new one."


class AcpAgent:
    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._host = host
        self._sessions: Sessions | None = None
        self._starting = anyio.Lock()

    @hookimpl
    async def start(self) -> None:
        logging.getLogger("acp.connection").addFilter(self._redirect_log)
        try:
            await self._running()
        except AgentFailed as error:  # It has seen no message yet, so it can quote none.
            raise ChannelRouterError(error.in_full) from None

    @hookimpl
    async def stop(self) -> None:
        if self._sessions:
            await self._sessions.process.close()
        logging.getLogger("acp.connection").removeFilter(self._redirect_log)

    @hookimpl
    async def respond(self, turn: Turn) -> None:
        async with Notices(turn) as notices, CallReporter(turn, self._host) as reporter:
            calls = ToolCalls(self._host, notices, reporter)
            try:
                await self._answer(turn, calls, notices, reporter)
            except AgentFailed as error:
                self._host.logger.warning("%s", error.in_full)
                raise
            finally:
                calls.close()

    @hookimpl
    async def forget_session(self, session_id: str) -> None:
        if self._sessions:
            self._sessions.process.late.forget(session_id)
        stored = await take_stored_id(self._host.storage, session_id)
        if self._sessions and self._sessions.is_in_use(session_id):
            return  # The router calls again after that turn.
        if self._sessions:
            await self._sessions.forget(session_id, stored)
            await self._sessions.process.taint.flush()
        await erase_senders(self._host.storage, session_id)
        await erase_taint(self._host.storage, session_id)

    @hookimpl
    async def forget_senders(self, channel_id: str, sender_ids: Set[str]) -> None:
        # ACP cannot take one message out of a conversation.
        for session_id in await sessions_with_senders(self._host.storage, channel_id, sender_ids):
            await self.forget_session(session_id)

    async def _answer(self, turn: Turn, calls: ToolCalls, notices: Notices, reporter: CallReporter) -> None:
        sessions, method = await self._running(), self._config.auth_method
        ends_on_unasked = self._config.unasked_calls == "end_turn"
        new_prompt = partial(Prompt, turn, Reply(turn, notices), calls, notices, ends_on_unasked)
        try:
            await self._run_prompt(sessions, turn, prompt := new_prompt(), notices, reporter)
        except LoginNeeded:
            if method is None or prompt.has_begun:
                raise
            async with self._explaining_errors(sessions.process):
                await sessions.process.login.log_in(method)
            await self._run_prompt(sessions, turn, prompt := new_prompt(), notices, reporter)
        if note := prompt.conclude():
            notices.add(note)

    async def _run_prompt(
        self, sessions: Sessions, turn: Turn, prompt: Prompt, notices: Notices, reporter: CallReporter
    ) -> None:
        process = sessions.process
        async with self._explaining_errors(process), sessions.use(turn.session_id) as conversation:
            if conversation.is_restarted:
                notices.add(_RESTARTED)
            abilities = process.capabilities.prompt_capabilities
            blocks = await prompt_blocks(turn, takes_images=bool(abilities and abilities.image))
            await process.late.open[conversation.id].flush()  # so that it comes before this turn's reply
            await note_senders(self._host.storage, turn)
            await turn.mark_side_effect()  # It may act at any moment, and need not ask first.
            # Last, so that no call can come between this and the prompt, which is told of the later ones.
            if await process.taint.has_had_calls(conversation.id):
                await reporter.taint()
            async with self._explaining_errors(process, PromptFailed):
                await process.prompt(conversation.id, blocks, prompt)

    async def _running(self) -> Sessions:
        async with self._starting:
            if self._sessions and (self._sessions.needs_restart or not self._sessions.process.is_alive):
                self._host.logger.info("restarting the agent")
                old, self._sessions = self._sessions, None
                await old.process.close()
            self._sessions = self._sessions or Sessions(await self._launch(), self._config, self._host)
            return self._sessions

    async def _launch(self) -> AgentProcess:
        process = await AgentProcess.spawn(self._config, self._host)
        try:
            async with self._explaining_errors(process):
                with anyio.move_on_after(START_SECONDS):
                    await process.initialize()
                    process.login.check(self._config.auth_method)
                    return process
            raise ChannelRouterError("the agent does not answer: check that `command` starts it in ACP mode")
        except BaseException:
            await process.close()
            raise

    @asynccontextmanager
    async def _explaining_errors(
        self, process: AgentProcess, failure: type[AgentFailed] = AgentFailed
    ) -> AsyncIterator[None]:
        try:
            yield
        except ConnectionError:
            raise await process.exit_error() from None
        except RequestError as error:
            # The library passes on whatever the agent sent as the code.
            problem = f"the agent answered with error {error.code if isinstance(error.code, int) else '?'}"
            if error.code == AUTH_REQUIRED:
                problem += f"; {process.login.advice(self._config.auth_method)}"
                failure = LoginNeeded  # The prompt is not at fault.
            raise failure(problem, self._host.redact(f"{error} {error.data or ''}".strip())) from None

    def _redirect_log(self, record: logging.LogRecord) -> bool:
        """Send the library's records, which can quote the agent, through the logger that redacts."""
        if record.exc_info and _is_unknown(record.exc_info[1]):
            self._host.logger.debug("ignored a notification that this version of ACP lacks")
        else:
            self._host.logger.log(record.levelno, "%s", record.getMessage(), exc_info=record.exc_info)
        return False


def _is_unknown(error: BaseException | None) -> bool:
    """Whether the library has raised this for a method, or a kind of update, that it does not know."""
    if isinstance(error, ValidationError):
        return all((f["type"], f["loc"]) == ("union_tag_invalid", ("update",)) for f in error.errors())
    return isinstance(error, RequestError) and error.code == _METHOD_NOT_FOUND
