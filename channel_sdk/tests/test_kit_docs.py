"""The docstrings are the kit's reference, so they must be complete."""

import inspect
import pydoc
import re
from pathlib import Path

import pytest

from channel_sdk import Host, Turn, testing
from channel_sdk.testing import FEATURES, Bench, Driver, FakeHost, FakeTurn, WebhookDriver
from channel_sdk.testing.proxy import FakeProxy
from channel_sdk.testing.server import FakeServer

MANUAL = (Path(__file__).parents[2] / "docs/testing-kit.md").read_text("utf-8")
SUITES = [name for name in testing.__all__ if name.endswith("Conformance")]


def entries(text):
    """The names that a docstring's sections describe."""
    return re.findall(r"^    (\w+): \S", text, re.MULTILINE)


@pytest.mark.parametrize("name", SUITES)
def test_pydoc_lists_every_check_with_its_promise_and_its_fix(name):
    assert name in MANUAL
    suite = getattr(testing, name)
    shown = pydoc.plain(pydoc.render_doc(f"channel_sdk.testing.{name}"))
    checks = {name: check for name, check in inspect.getmembers(suite, callable) if name.startswith("test_")}
    assert checks
    for check_name, check in checks.items():
        promise, _, fix = inspect.getdoc(check).partition("\n\n")
        assert f"{check_name}(" in shown
        assert promise in shown
        assert fix, check_name


def test_every_feature_is_described():
    assert entries(inspect.getdoc(Driver).partition("Attributes:")[0]) == list(FEATURES)


@pytest.mark.parametrize(
    ("cls", "described_by"),
    [
        (Driver, object),
        (WebhookDriver, Driver),
        (Bench, object),
        (FakeHost, Host),
        (FakeTurn, Turn),
        (FakeServer, object),
        (FakeProxy, object),
    ],
)
def test_every_member_is_described(cls, described_by):
    assigned = re.findall(r"self\.(\w+)(?:: .+)? = ", inspect.getsource(cls))
    members = {*dir(cls), *inspect.get_annotations(cls), *assigned}
    members -= {*dir(described_by), *inspect.get_annotations(described_by), *entries(inspect.getdoc(cls))}
    routines = inspect.getmembers(
        cls, lambda member: inspect.isfunction(member) or isinstance(member, property)
    )
    members -= {name for name, routine in routines if routine.__doc__}
    assert {name for name in members if not name.startswith("_")} == set()


def test_the_manuals_other_names_exist():
    section = MANUAL.partition("The kit also has")[2].partition("\n\n")[0]
    names = set(re.findall(r"`([\w.]+)`", section)) - {"fakes"}
    assert names
    assert [name for name in names if not pydoc.locate(f"channel_sdk.testing.{name}")] == []
