"""A placeholder for an API key is an ordinary word. Anything else that is a `Secret` stays one."""

import anyio
import pytest

from channel_sdk import hookimpl
from router_core import Router

pytestmark = pytest.mark.anyio


class Chat:
    def __init__(self):
        self.texts = []

    @hookimpl
    async def run(self):
        await anyio.sleep_forever()

    @hookimpl
    async def send_message(self, text):
        self.texts.append(text)


async def silent(turn):
    return None


async def shown(text, **secrets):
    """What the chat and the log make of a text, given agents with these secrets. None of them is started."""
    router, chat = Router(), Chat()
    for name, value in secrets.items():
        if name == "api_key":
            router.set_agent("openai", {"model": "any", "base_url": "http://127.0.0.1/v1", name: value})
        else:
            router.set_agent("acp", {"command": ["agent"], "cwd": ".", "secret_env": {name: value}})
    router.set_agent(silent)
    router.set_output_filter("redact")
    router.add_channel("team", chat)
    async with router:
        await router.send_response("team", "dm", text)
        await router.wait_idle()
    return [*chat.texts, router.redactor.redact(text)]


@pytest.mark.parametrize("setting", ["api_key", "OPENAI_API_KEY"])
@pytest.mark.parametrize("word", ["ollama", "none", "EMPTY", "lm-studio", "not-needed", "sk-no-key-required"])
async def test_a_placeholder_is_not_redacted(setting, word):
    text = f"Run {word} pull first."
    assert await shown(text, **{setting: word}) == [text, text]


@pytest.mark.parametrize(
    ("setting", "secret"),
    [
        ("api_key", "swordfish"),
        ("api_key", "sk-1234"),
        ("OPENAI_API_KEY", "ollama-7f3a91"),
        ("DB_PASSWORD", "ollama"),
        ("API_KEY_PASSWORD", "none"),
    ],
)
async def test_a_weak_key_or_any_password_is_redacted(setting, secret):
    assert await shown(f"It is {secret}.", **{setting: secret}) == ["It is [redacted]."] * 2


async def test_a_placeholder_that_is_also_a_password_is_redacted():
    assert await shown("It is ollama.", api_key="ollama", PASSWORD="ollama") == ["It is [redacted]."] * 2
