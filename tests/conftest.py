import functools
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from channel_sdk.hosting import _discovery


@pytest.fixture
def own_imports(tmp_path, monkeypatch):
    """Afterwards forget what the `python` agent has imported, since tests use the same names."""
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    before = set(sys.modules)
    yield
    for name in sys.modules.keys() - before:
        if str(tmp_path) in repr(getattr(sys.modules[name], "__spec__", None)):
            del sys.modules[name]


@functools.cache
def entry_points_in(_folders):
    return entry_points()


@pytest.fixture(scope="module", autouse=True)
def one_scan():
    """Each setter that names a plugin reads every package's metadata, which changes only with the folders."""

    def scanned():
        folders = [Path(entry).absolute() for entry in sys.path]
        return entry_points_in(tuple((each, each.stat().st_mtime_ns) for each in folders if each.exists()))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_discovery, "entry_points", scanned)
        yield
