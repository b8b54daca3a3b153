"""A layer that stops `no`, is away for `later`, labels `tag`, can hang in threads, and has a failing verb."""

import asyncio
import threading

import attrs

from channel_sdk import Action, Allow, LayerManifest, Secret, Stop, TemporaryError, Verb, hookimpl


@attrs.frozen
class Config:
    key: Secret | None = None


@hookimpl
def manifest():
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def describe_verbs():
    return [Verb("sulk", "Fail", [Action("now", "Fail at once")])]


@hookimpl
def create(config):
    return Moody(config)


@attrs.frozen
class Moody:
    config: Config

    @hookimpl
    async def review(self, message):
        if message.content == "later":
            raise TemporaryError("away")
        if message.content == "hang in asyncio's thread":
            await asyncio.to_thread(threading.Event().wait)
        if message.content == "tag":
            return Allow(labels={"mood": "bad"})
        return Stop("it said no") if message.content == "no" else Allow()

    @hookimpl
    def sanitize(self, message):
        if message.content == "hang in the hook's thread":
            threading.Event().wait()
        return Allow()

    @hookimpl
    async def run_verb(self):
        raise RuntimeError(f"cannot use {self.config.key.reveal()}")
