"""The harness's docstrings are its reference, and the manual's example of it passes."""

import inspect
import re
import subprocess
import sys

import pytest
from tutorials import blocks

from channel_sdk.hookspecs.channel import ChannelHooks
from router_core.testing import EditingChannel, FakeChannel, Harness


@pytest.mark.parametrize("cls", [Harness, FakeChannel, EditingChannel])
def test_every_member_is_described(cls):
    listed = re.findall(r"^ +(\w+): \S", "\n".join(base.__doc__ for base in cls.__mro__), re.MULTILINE)
    methods = dict(inspect.getmembers(cls, inspect.isfunction))
    # The contract describes the hooks.
    described = {name for name, method in methods.items() if method.__doc__ or hasattr(ChannelHooks, name)}
    assert {name for name in dir(cls()) if not name.startswith("_")} - described - {"manifest"} == set(listed)


def test_the_example_passes(tmp_path):
    [source] = [source for _, _, source in blocks("testing-kit.md") if "Harness" in source]
    (tmp_path / "test_example.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-W", "error"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
