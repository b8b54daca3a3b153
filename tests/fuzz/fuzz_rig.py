"""What the fuzz tests share. `EXAMPLES` sets how long they search, and `SEED` where."""

import copy
import os
from contextlib import ExitStack

import attrs
import hypothesis
from hypothesis import strategies as st

from channel_sdk import InboundMessage
from channel_sdk.hosting import message_fault
from router_core.testing import Harness

EXAMPLES = int(os.environ.get("EXAMPLES", "45"))
SEED = int(os.environ.get("SEED", "0"))


def fuzz(*strategies, share=1.0):
    """Run a test on `share` times `EXAMPLES` inputs: more for a cheap one, fewer for a costly one."""
    settings = hypothesis.settings(
        max_examples=max(2, round(EXAMPLES * share)),
        derandomize=False,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda test: hypothesis.seed(SEED)(settings(hypothesis.given(*strategies)(test)))


AWKWARD = (
    "\0",
    "\r",
    "\n",
    "\t",
    " ",
    "\x1b",
    "\x85",
    "\u2028",
    "\u202e",
    "\ufeff",
    "İ",
    "ß",
    "²",
    "한",
    "🚀",
)


def soup(*tokens, max_size=30):
    """Text made mostly of a format's own tokens, which reaches further into a parser than random letters."""
    known = st.sampled_from(tokens)
    token = st.one_of(known, known.map(str.upper), st.sampled_from(tokens + AWKWARD), st.characters())
    return st.lists(st.one_of(known, token), max_size=max_size).map("".join)


def as_bytes(text):
    return text.encode(errors="surrogatepass")


TIMES = ("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1969-01-01T00:00:00Z", "2026-05-04T08:30")
_EDGES = (None, True, False, 0, -1, 1.5, 2**63, -(10**17), 10**400, float("inf"), float("nan"))
_TEXTS = ("", " ", "0", "-1", "nan", "1e999", "\ud800", "\0", "a/../b", "x" * 5_000, *TIMES)
_SCALARS = st.sampled_from(_EDGES) | st.sampled_from(_TEXTS) | soup("<", ">", "@", "&", "|", "#", ":", "1")
JSON_VALUES = st.one_of(
    st.sampled_from(_EDGES),
    st.sampled_from(_TEXTS),
    _SCALARS,
    st.lists(_SCALARS, max_size=2),
    st.dictionaries(st.sampled_from(["id", "type", "text", ""]), _SCALARS, max_size=2),
)


@attrs.frozen
class Mutation:
    """One change to a JSON value. `place` counts through its members, and wraps around."""

    place: int
    action: str
    value: object

    def apply(self, document):
        if not (members := list(_members(document))):
            return
        parent, key = members[self.place % len(members)]
        if self.action == "remove":
            del parent[key]
        elif self.action == "wrap":
            parent[key] = [parent[key]]
        elif self.action == "append" and isinstance(parent[key], str):
            parent[key] += str(self.value)
        else:
            parent[key] = copy.deepcopy(self.value)


def _members(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _members(value[key])


#: Unlike `integers`, this does not favour the first.
PLACES = st.sampled_from(range(251))
_ACTIONS = st.sampled_from(["replace"] * 5 + ["remove", "append", "wrap"])
MUTATIONS = st.lists(st.builds(Mutation, PLACES, _ACTIONS, JSON_VALUES), min_size=1, max_size=2)


def mutated(document, mutations):
    document = copy.deepcopy(document)
    for mutation in mutations:
        mutation.apply(document)
    return document


class Judge:
    """A real router with the default layers, which must be able to deal with whatever a parser lets by."""

    def __init__(self, portal):
        self._portal, self._exit = portal, ExitStack()
        self.judged = 0

    def __enter__(self):
        async def make():
            return Harness(default_layers=True, rate_limiter=[])

        self._chat = self._portal.call(make)
        self._exit.enter_context(self._portal.wrap_async_context_manager(self._chat))
        return self

    def __exit__(self, *_):
        self._exit.close()

    def expect_valid(self, message):
        assert message_fault(message) is None
        # Everyone with a missing id would share one role, or one conversation.
        assert {message.chat_id, message.sender_id}.isdisjoint({"", "None"})
        assert "None" not in (message.id, message.thread_id)
        assert all(isinstance(file.size, int | None) for file in message.attachments)
        self.judged += 1
        fields = {field.name: getattr(message, field.name) for field in attrs.fields(InboundMessage)}
        self._portal.call(self._route, fields | {"id": f"{message.id}/{self.judged}"})

    async def _route(self, fields):
        decision = await self._chat.say(**fields)
        endings = [ending.result for ending in self._chat.turn_endings if ending.id == decision.id]
        self._chat.decisions.clear()
        self._chat.turn_endings.clear()
        assert decision.outcome != "layer_failed", decision.reason
        if decision.outcome == "triggered":
            assert endings in (["replied"], ["silent"])
