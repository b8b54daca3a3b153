"""A real small model answers on a real IRC server. `tox -e real-model` runs this, as it needs torch."""

import os
import subprocess
import sys
from pathlib import Path

import anyio
import httpx2
import irc_driver
import pytest
from served import free_port, serve

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(1800)]

MODEL = os.environ.get("MODEL", "HuggingFaceTB/SmolLM2-360M-Instruct")


@pytest.fixture
async def base_url():
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL]
    command += ["--host=127.0.0.1", f"--port={port}", "--device=cpu", "--dtype=float32"]
    quiet = {"HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen(command, env=os.environ | quiet) as server:
        try:
            async with httpx2.AsyncClient(trust_env=False) as http:
                while not await answers(http, f"http://127.0.0.1:{port}/health"):
                    assert server.poll() is None
                    await anyio.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


async def answers(http, url):
    try:
        return (await http.get(url)).is_success
    except httpx2.TransportError:
        return False


async def test_a_real_model_answers_a_mention(base_url, tmp_path):
    parameters = {"temperature": 0, "max_tokens": 32}
    agent = {"use": "openai", "base_url": base_url, "model": MODEL, "parameters": parameters, "timeout": 900}
    async with irc_driver.open_driver() as room, serve(tmp_path, {"irc": room}, agent=agent) as router:
        await room.say("I am planning a trip to France.", place="group")
        await room.say("What is the capital of France?", place="group", mention=True)
        await room.wait_for(room.room, patience=900)
        await router.stop()
        answer = "\n".join(message.text for message in await room.seen(room.room))
        print(f"The model said: {answer}")
        assert "turn replied" in router.log
        assert "Paris" in answer
