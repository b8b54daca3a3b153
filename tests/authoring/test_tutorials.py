import hmac
import json
import os
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import anyio
import pytest
from tutorials import EXAMPLES, TUTORIALS, blocks, follow

import channel_sdk
from channel_sdk.testing import FakeHost


@pytest.mark.parametrize(("page", "most"), [("write-a-channel.md", 40), ("replace-a-layer.md", 20)])
def test_a_tutorial_opens_with_a_whole_small_plugin(page, most):
    _, language, source = next(blocks(page))
    assert language == "python"
    assert "def manifest(" in source
    assert len(source.splitlines()) <= most
    assert max(map(len, source.splitlines())) <= 110


@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", TUTORIALS)
def test_a_tutorial_works_word_for_word(page, tmp_path, tmp_path_factory):
    fake = shlex.join([sys.executable, str(Path(__file__).with_name("fake_uv.py"))])
    (tmp_path / "uv").write_text(f'#!/bin/sh\nexec {fake} "$@"\n')
    (tmp_path / "uv").chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    # A reader's project has these two plugins of pytest, and the others are slow to import.
    plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p anyio -p timeout"}
    # Without bytecode, each command would compile its libraries again.
    cache = {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": sys.pycache_prefix or str(tmp_path_factory.getbasetemp() / "pyc"),
    }
    follow(page, tmp_path, os.environ | plugins | cache | {"PATH": path})
    # Each example of this kind was copied into a package, and so its tests have run.
    kind = "channel" if page == "write-a-channel.md" else "layer"
    sources = list(EXAMPLES.glob(f"*/src/*_{kind}/__init__.py"))
    assert sources
    for source in sources:
        assert (tmp_path / source.relative_to(EXAMPLES)).read_text() == source.read_text()


@pytest.mark.parametrize(
    ("body", "key", "status", "emitted"),
    [(b'"hi"', b"key", 200, ["HI"]), (b'"hi"', b"other", 401, []), (b"{", b"key", 200, [])],
)
def test_the_webhook_excerpt_emits_only_what_is_signed_and_readable(body, key, status, emitted):
    [source] = [text for _, language, text in blocks("write-a-channel.md") if language == "py"]
    names = vars(channel_sdk) | {"hmac": hmac, "json": json, "parse": str.upper}
    exec(source, names)
    channel = SimpleNamespace(host=FakeHost(), config=SimpleNamespace(signing_key=channel_sdk.Secret("key")))
    request = channel_sdk.WebhookRequest(
        "POST", {"X-Signature": hmac.digest(key, body, "sha256").hex()}, body
    )
    response = anyio.run(names["handle_webhook"], channel, request, emit := AsyncMock())
    assert response.status == status
    assert [call.args[0] for call in emit.await_args_list] == emitted
