"""The agent's process, and our side of the protocol."""

import asyncio
import os
import shutil
import signal
from contextlib import suppress
from subprocess import PIPE
from typing import Any, cast

import acp
import anyio
from acp import schema

from channel_router_acp._blocks import Block
from channel_router_acp._config import Config
from channel_router_acp._errors import AgentFailed
from channel_router_acp._late_replies import LateReplies
from channel_router_acp._login import NO_BROWSER, Login
from channel_router_acp._prompt import Prompt, Response
from channel_router_acp._taint import Taint
from channel_router_acp._usage import tokens_of
from channel_sdk import FatalError, Host

#: Seconds that the agent has to end a cancelled prompt. Then it is killed, since it may still be acting.
CANCEL_SECONDS = 5.0
#: Seconds between SIGTERM and SIGKILL.
EXIT_SECONDS = 2.0
#: ACP leaves it to the agent whether to ask. These make opencode and Codex do so; a session's mode does not.
ASK_FIRST = {"OPENCODE_PERMISSION": '{"*":"ask"}', "INITIAL_AGENT_MODE": "read-only"}

# Codex calls these options `allow_once`, but they hold for the rest of the turn.
_FOR_THE_TURN = "allow_permissions_turn"


class Client:
    """What the agent may call. It is offered no files and no terminal."""

    def __init__(self, host: Host, taint: Taint, late: LateReplies) -> None:
        self._logger = host.logger
        self._taint = taint
        self._late = late
        self.prompts: dict[str, Prompt] = {}

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._taint.note_call(session_id)
        # While a session is loaded, and replays its history, it has neither.
        prompt, late = self.prompts.get(session_id), self._late.open.get(session_id)
        if late and (not prompt or late.is_continued_by(update)):
            late.receive(update)
        elif prompt:
            prompt.post(update)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        self._taint.note_call(session_id)
        usable = [option for option in options if not option.option_id.startswith(_FOR_THE_TURN)]
        choices = {option.kind: option.option_id for option in reversed(usable)}  # the first of each kind
        is_allowed: bool | None = None
        prompt = self.prompts.get(session_id)
        if "allow_once" not in choices:
            # One yes must not stand for later calls, which nobody would see.
            self._logger.warning("refused a permission request that cannot be granted for one call only")
            is_allowed = False
            if prompt:
                prompt.refuse(tool_call)
        elif prompt:
            is_allowed = await prompt.ask(tool_call)
        choice = None if is_allowed is None else choices.get("allow_once" if is_allowed else "reject_once")
        if choice is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=choice)
        )


class AgentProcess:
    def __init__(self, process: asyncio.subprocess.Process, host: Host) -> None:
        self._process = process
        self._host = host
        self.taint = Taint(host)
        self.late = LateReplies(host)
        self._client = Client(host, self.taint, self.late)
        self._name: str | None = None
        self._last_error_line = ""
        self._is_ending = False
        self._is_reaped = False
        self.connection = acp.connect_to_agent(cast(acp.Client, self._client), process.stdin, process.stdout)
        self.capabilities = schema.AgentCapabilities()
        self.login = Login(self.connection, ())
        self._logging = asyncio.create_task(self._log_errors())

    @classmethod
    async def spawn(cls, config: Config, host: Host) -> "AgentProcess":
        # Not the library's own `spawn_agent_process`, which adds variables of ours to the environment.
        secrets = {name: value.reveal() for name, value in config.secret_env.items()}
        environment = {**ASK_FIRST, **(NO_BROWSER if config.auth_method else {}), **config.env, **secrets}
        program, *arguments = config.command
        if os.sep not in program:
            program = shutil.which(program, path=environment.get("PATH")) or program
        try:
            process = await asyncio.create_subprocess_exec(
                program,
                *arguments,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=config.cwd,
                env=environment,
                start_new_session=True,  # so that Ctrl-C lets it finish, and `close` reaches its children
            )
        except OSError as error:
            raise FatalError(f"cannot run the agent: {error}; check `command` and `cwd`") from None
        return cls(process, host)

    @property
    def is_alive(self) -> bool:
        output = self._process.stdout
        return not (self._is_ending or self._process.returncode is not None or (output and output.at_eof()))

    async def initialize(self) -> None:
        answer = await self.connection.initialize(protocol_version=acp.PROTOCOL_VERSION)
        if answer.protocol_version != acp.PROTOCOL_VERSION:
            raise FatalError(f"the agent speaks ACP {answer.protocol_version}, not {acp.PROTOCOL_VERSION}")
        self.capabilities = answer.agent_capabilities or self.capabilities
        self._name = answer.agent_info.name if answer.agent_info else None
        self.login = Login(self.connection, answer.auth_methods or ())

    async def prompt(self, session: str, blocks: list[Block], prompt: Prompt) -> None:
        response = asyncio.create_task(self.connection.prompt(session_id=session, prompt=[*blocks]))
        self._client.prompts[session] = prompt
        (late := self.late.open[session]).end_message()
        try:
            await prompt.relay(response)
        finally:
            try:
                with anyio.CancelScope(shield=True):
                    await self._cancel_prompt(session, prompt, response)
            finally:
                del self._client.prompts[session]  # Last, since it may act until it has stopped.
                prompt.hand_over(late)

    async def exit_error(self) -> AgentFailed:
        """End a process whose connection has broken, and say what is known of why."""
        await self.close()
        return AgentFailed(f"the agent ended with status {self._process.returncode}", self._last_error_line)

    async def close(self) -> None:
        """End the process and all that it started."""
        self._is_ending = True
        with anyio.CancelScope(shield=True):
            for number in (signal.SIGTERM, signal.SIGKILL):
                if not self._is_reaped:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(self._process.pid, number)
                    with anyio.move_on_after(EXIT_SECONDS):
                        await self._process.wait()
            self._is_reaped = True  # Its id may now go to another process.
            with suppress(OSError):
                await self.connection.close()
            await asyncio.wait([self._logging], timeout=EXIT_SECONDS)
            self._logging.cancel()
            await self.taint.flush()
            await self.late.close()

    async def _cancel_prompt(self, session: str, prompt: Prompt, response: Response) -> None:
        with anyio.move_on_after(CANCEL_SECONDS), suppress(ConnectionError):
            if not response.done():
                await self.connection.cancel(session_id=session)
            prompt.withdraw_questions()
            await asyncio.wait([response])
        prompt.withdraw_questions()
        if not response.done():
            self._host.logger.warning("ending the agent, which did not stop when its turn did")
            await self.close()
        [answer] = await asyncio.gather(response, return_exceptions=True)
        # Here, so that a stopped turn counts too. A `usage_update` says only how full the context is.
        if isinstance(answer, schema.PromptResponse) and answer.usage:
            prompt.report_usage(*tokens_of(answer.usage, self._name))

    async def _log_errors(self) -> None:
        while self._process.stderr and not self._process.stderr.at_eof():
            with suppress(ValueError):  # a line past asyncio's limit of 64 KiB, which is dropped
                if line := (await self._process.stderr.readline()).decode(errors="replace").strip():
                    line = self._host.redact(line)
                    self._host.logger.debug("the agent says: %r", line)
                    self._last_error_line = line
