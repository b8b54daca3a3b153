"""A real ACP agent on the official library. In place of a model, a prompt's first word says what it does.

Its arguments name the optional abilities that it has: `load`, `resume`, `close`, `delete`, `image`, `modes`.
With `locked` it opens no session before a login, and with `late-locked` it takes no prompt.
"""

import asyncio
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pydantic

# Most of each start would go into building the library's 300 models, and reading their docstrings.
pydantic.ConfigDict = lambda **config: config | {"defer_build": True, "use_attribute_docstrings": False}

import acp  # noqa: E402
from acp import schema  # noqa: E402

ABILITIES = sys.argv[1:]
LOGINS = [
    {"id": "api-key", "name": "A key"},
    {"id": "expired-key", "name": "A key that does not help"},
    {"id": "oauth-personal", "name": "In a browser"},
    {"id": "setup", "name": "In a terminal", "type": "terminal"},
]


class ScriptedAgent:
    def __init__(self):
        self.cancellations, self.modes, self.usages, self.logins = {}, {}, {}, []

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        abilities = {
            "loadSession": "load" in ABILITIES,
            "promptCapabilities": {"image": "image" in ABILITIES},
            "sessionCapabilities": {name: {} for name in ("resume", "close", "delete") if name in ABILITIES},
        }
        return {"protocolVersion": protocol_version, "agentCapabilities": abilities, "authMethods": LOGINS}

    async def authenticate(self, method_id, **_):
        self.logins.append(method_id)
        Path("logins").write_text(" ".join(self.logins))

    def require_login(self, ability):
        if ability in ABILITIES and "api-key" not in self.logins:
            raise acp.RequestError.auth_required()

    def open(self, session):
        self.cancellations[session] = asyncio.Event()
        if "modes" not in ABILITIES:
            return None
        self.modes[session] = os.environ.get("MODE", "auto")
        modes = [{"id": mode, "name": mode} for mode in ("default", "plan", "auto")]
        return {"currentModeId": self.modes[session], "availableModes": modes}

    async def set_session_mode(self, session_id, mode_id, **_):
        self.modes[session_id] = mode_id

    async def new_session(self, **_):
        self.require_login("locked")
        if Path("stuck").exists():
            await asyncio.Event().wait()
        session = uuid.uuid4().hex
        return schema.NewSessionResponse(session_id=session, modes=self.open(session))

    async def resume_session(self, session_id, **_):
        self.require_login("locked")
        if Path("forget").exists():
            raise acp.RequestError.invalid_params()
        return schema.ResumeSessionResponse(modes=self.open(session_id))

    async def load_session(self, session_id, **_):
        await self.resume_session(session_id)
        await self.say(session_id, "replayed history")
        return schema.LoadSessionResponse()

    async def close_session(self, session_id, **_):
        del self.cancellations[session_id]

    async def delete_session(self, session_id, **_):
        if Path("stuck").exists():
            await asyncio.Event().wait()
        Path(f"deleted-{session_id}").touch()

    async def cancel(self, session_id, **_):
        self.cancellations[session_id].set()

    async def prompt(self, session_id, prompt, **_):
        self.require_login("late-locked")
        self.cancellations[session_id].clear()  # fails for a session that is not open
        texts = [getattr(block, "text", None) or f"[{block.mime_type} {block.data}]" for block in prompt]
        if any("indigestible" in text for text in texts):
            raise acp.RequestError(-32603, f"cannot take {texts}")
        talk = texts[1:] if texts and texts[0].startswith("These messages are from a group") else texts
        word, _, rest = "\n".join(talk).partition(" ")
        if action := getattr(self, f"do_{word[:20]}", None):
            stop_reason = await action(session_id, rest) or "end_turn"
            return {"stopReason": stop_reason, "usage": self.usages.pop(session_id, None)}
        await self.say(session_id, "\n".join(texts))
        return schema.PromptResponse(stop_reason="end_turn")

    async def say(self, session, text, kind="agent_message_chunk"):
        await self.update(session, {"sessionUpdate": kind, "content": {"type": "text", "text": text}})

    async def update(self, session, update):
        await self.client.session_update(session_id=session, update=update)

    async def do_status(self, session, _):
        status = {"pid": os.getpid(), "session": session, "open": len(self.cancellations)}
        await self.say(session, json.dumps(status | {"cwd": str(Path.cwd()), "env": dict(os.environ)}))

    async def do_mode(self, session, _):
        await self.say(session, self.modes[session])

    async def do_count(self, session, rest):
        for number in range(int(rest)):
            await self.say(session, "a private thought", "agent_thought_chunk")
            await self.say(session, f"{number} ")
        return "max_tokens"

    async def do_draw(self, session, _):
        image = {"type": "image", "mimeType": "image/png", "data": "AAEC"}
        await self.update(session, {"sessionUpdate": "agent_message_chunk", "content": image})

    async def do_ask(self, session, rest):
        """Announce a tool call in full, and then ask about it by its id alone, as the protocol allows."""
        call = json.loads(rest)
        kinds = call.pop("options", ["allow_always", "allow_once", "reject_always", "reject_once"])
        await self.say(session, "Let me see.")
        await self.update(session, {"sessionUpdate": "tool_call", "toolCallId": "1", **call})
        answer = await self.client.request_permission(
            session_id=session,
            tool_call=schema.ToolCallUpdate(tool_call_id="1"),
            options=[schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in kinds],
        )
        outcome = getattr(answer.outcome, "option_id", "cancelled")
        Path("outcome").write_text(outcome)
        await self.say(session, outcome)

    async def do_play(self, session, rest):
        """Each step is text to say, the fields of a call's update, or `[action, argument]`."""
        for step in json.loads(rest):
            if isinstance(step, str):
                await self.say(session, step)
            elif isinstance(step, dict):
                kind = "tool_call" if "title" in step else "tool_call_update"
                await self.update(session, {"sessionUpdate": kind, "toolCallId": "1", **step})
            elif stop_reason := await getattr(self, f"do_{step[0]}")(session, step[-1]):
                return stop_reason
        return None

    async def do_read(self, session, name):
        """Play steps that are too long for a message."""
        return await self.do_play(session, Path(name).read_text())

    async def do_request(self, session, call):
        """`call` is an id, or the request's fields, with any `options` as the kind of each id."""
        call = {"toolCallId": call} if isinstance(call, str) else {"toolCallId": "1", **call}
        options = call.pop("options", {"allow_once": "allow_once", "reject_once": "reject_once"})
        answer = await self.client.request_permission(
            session_id=session,
            tool_call=schema.ToolCallUpdate.model_validate(call),
            options=[{"optionId": name, "name": name, "kind": kind} for name, kind in options.items()],
        )
        Path("outcome").write_text(getattr(answer.outcome, "option_id", "cancelled"))

    async def do_await_answer(self, session, _):
        await self.aside

    async def do_meanwhile(self, session, steps):
        """Play these steps in the background, which may outlast the prompt."""
        self.background = asyncio.create_task(self.do_play(session, json.dumps(steps)))

    async def do_chunk(self, session, fields):
        """Say `text`, as a part of the message `id` or as a thought."""
        kind = "agent_thought_chunk" if fields.get("is_thought") else "agent_message_chunk"
        content = {"type": "text", "text": fields["text"]}
        await self.update(session, {"sessionUpdate": kind, "content": content, "messageId": fields.get("id")})

    async def do_spend(self, session, usage):
        self.usages[session] = usage

    async def do_touch(self, session, name):
        Path(name).touch()

    async def do_notify(self, session, message):
        """Send what the library would refuse to."""
        message["params"]["sessionId"] = session
        await self.client._conn.send_notification(message["method"], message["params"])

    async def do_want_login(self, session, _):
        raise acp.RequestError.auth_required()

    async def do_request_aside(self, session, call_id):
        self.aside = asyncio.create_task(self.do_request(session, call_id))

    async def do_await_file(self, session, name):
        while not Path(name).exists():
            await asyncio.sleep(0.01)

    async def do_stop(self, session, reason):
        return reason

    async def do_linger(self, session, _):
        await self.cancellations[session].wait()

    async def do_wait(self, session, _):
        await self.say(session, "waiting")
        await self.cancellations[session].wait()
        Path("outcome").write_text("told to cancel")
        return "cancelled"

    async def do_hang(self, session, _):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
        await self.say(session, str(child.pid))
        await asyncio.Event().wait()

    async def do_fail(self, session, _):
        raise acp.RequestError(-32603, f"the key {os.environ['KEY']} has expired")

    async def do_garble(self, session, _):
        raise acp.RequestError("words for a code", "the key has expired")

    async def do_crash(self, session, _):
        print(f"cannot use {os.environ['KEY']}", file=sys.stderr, flush=True)
        os._exit(3)


asyncio.run(acp.run_agent(ScriptedAgent(), use_unstable_protocol=True))
