"""A layer of api_version 1, for all six stages. Frozen: never edit it."""

from dataclasses import dataclass

import anyio

from channel_sdk import Action, Allow, ChatCommand, LayerManifest, Role, Stop, UsageError, Verb, hookimpl


@dataclass(frozen=True)
class Config:
    admins: tuple[str, ...] = ()


@hookimpl
def manifest():
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config, host):
    return Layer(config, host)


@hookimpl
def describe_verbs():
    return [Verb("notes", "Read notes", [Action("show", "Show one", ["name"])])]


@hookimpl
def describe_chat_commands():
    return [ChatCommand("note", "keep a note", usage="TEXT", role=Role.ADMIN)]


class Layer:
    def __init__(self, config, host):
        self.config, self.host, self.questions = config, host, {}

    @hookimpl
    async def check_rate(self, message, role, will_trigger):
        return Stop("a flood") if message.content == "flood" else Allow()

    @hookimpl
    async def sanitize(self, message, role, will_trigger):
        return Allow(content=message.content.replace("~", ""), sender_name=message.sender_id.title())

    @hookimpl
    async def review(self, message, context, role, will_trigger):
        if "attack" in message.content:
            return Stop("an attack", reply="No.")
        return Allow(warnings=["seen"], drop_context=[old for old in context if old.content == "regret"])

    @hookimpl
    async def check_permission(self, message, role, will_trigger):
        if message.sender_id == "spam":
            self.host.forget_sender(message.channel_id, message.sender_id)
            return Allow(role="blocked")
        return Allow(role=Role.ADMIN if message.sender_id in self.config.admins else Role.USER)

    @hookimpl
    async def process_reply(self, message, role, will_trigger):
        if message.content == "granted" and (answered := self.questions.pop(message.chat_id, None)):
            answered.set()
            return Stop("an answer")
        return Allow()

    @hookimpl
    async def ask_confirmation(self, question, message, role, post):
        answered = self.questions[message.chat_id] = anyio.Event()
        if not await post(question):
            return False
        await answered.wait()
        return True

    @hookimpl
    async def filter_response(self, text, channel_id, chat_id, is_group):
        return Allow(content=self.host.redact(text))

    @hookimpl
    async def filter_partial(self, text, channel_id, chat_id, is_group):
        text = self.host.redact(text)
        return Allow(content=text[: len(text) - self.host.redactable_tail(text)])

    @hookimpl
    async def run_chat_command(self, name, arguments, message):
        await self.host.storage.set(f"{name}:{message.sender_id}", {"text": arguments}, ttl=3600)
        return "Noted."

    @hookimpl
    async def run_verb(self, verb, action, arguments):
        if (note := await self.host.storage.get(f"note:{arguments['name']}")) is None:
            raise UsageError("no such note")
        return [note]
