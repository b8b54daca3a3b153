"""The kit's manual is complete, and its example passes with nothing else around it."""

import re
import subprocess
import sys
from pathlib import Path

from channel_sdk.testing import FEATURES, AgentConformance, ChannelConformance, LayerConformance

MANUAL = (Path(__file__).parents[2] / "docs/testing-kit.md").read_text("utf-8")


def test_every_check_and_feature_is_documented():
    members = [
        name for suite in (ChannelConformance, LayerConformance, AgentConformance) for name in dir(suite)
    ]
    names = [*FEATURES, *(name.removeprefix("test_") for name in members if name.startswith("test_"))]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


def test_the_example_passes(tmp_path):
    for name, source in re.findall(r"```python\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL):
        # The SDK is tested without the router. tests/authoring runs that example.
        if "router_core" not in source:
            (tmp_path / name).write_text(source)
    installed = tmp_path / "pager-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: pager\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[channel_sdk.channels]\npager = pager\n")
    command = [sys.executable, "-m", "pytest", "-v", "--strict-markers", "-W", "error"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    assert "test_is_found_by_its_entry_point PASSED" in result.stdout
    assert "test_dm_arrives PASSED" in result.stdout
