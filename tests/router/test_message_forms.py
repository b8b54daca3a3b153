"""The quick ways to make messages, their stored forms and ids give what the ordinary ways give."""

import json
import subprocess
import sys
import uuid
from datetime import UTC, timedelta, timezone

import attrs
from hypothesis import given, settings
from hypothesis import strategies as st

from channel_sdk import ChannelMessage, InboundAttachment, InboundMessage, Quote
from router_core.model.messages import dump_message, load_message, new_uuid
from router_core.rules.messages import stamp

TEXTS = st.sampled_from(["", "a", "0", "\x00\ud800"])
TIMES = st.datetimes(timezones=st.sampled_from([UTC, timezone(timedelta(hours=-5))]))
BY_TYPE = {str: TEXTS, str | None: st.none() | TEXTS, bool: st.booleans()}
FILES = st.sampled_from([(), (InboundAttachment("a.txt", "text/plain", 0, {"id": 1}, "said"),)])
BY_NAME = {
    "timestamp": st.none() | TIMES,
    "metadata": st.dictionaries(TEXTS, st.none() | st.integers() | TEXTS, max_size=2),
    "attachments": FILES,
    "quoted": st.none()
    | st.builds(Quote, TEXTS, *[BY_TYPE[str | None]] * 3, FILES, st.booleans(), st.booleans()),
}
FIELDS = st.fixed_dictionaries(
    {f.name: BY_NAME[f.name] if f.name in BY_NAME else BY_TYPE[f.type] for f in attrs.fields(InboundMessage)}
)


@settings(derandomize=True, deadline=None)
@given(FIELDS, TIMES)
def test_every_field_of_a_message_is_stamped_stored_and_read_back(fields, now):
    ordinary = ChannelMessage(**fields, channel_id="team", channel_type="irc", received_at=now)
    quick = stamp(InboundMessage(**fields), "team", "irc", now)
    assert (quick, vars(quick)) == (ordinary, vars(ordinary))
    assert load_message(json.loads(json.dumps(dump_message(quick)))) == ordinary


def test_an_idempotency_key_is_a_random_uuid():
    keys = {new_uuid() for _ in range(100)}
    assert len(keys) == 100
    for key in keys:
        assert (str(parsed := uuid.UUID(key)), parsed.version, parsed.variant) == (key, 4, uuid.RFC_4122)


def test_a_forked_process_makes_other_ids():
    script = "import os; from router_core.model.messages import new_id; new_id(); os.fork(); "
    script += "os.write(1, f'{new_id()} '.encode())"  # one write, or the two could interleave
    assert len(set(subprocess.check_output([sys.executable, "-c", script]).split())) == 2
