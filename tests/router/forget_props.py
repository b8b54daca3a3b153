"""What the tests of `forget` share."""

from operator_props import on_disk
from router_props import MENTION, ROOM

from channel_sdk import hookimpl
from router_core import Options
from router_core.testing import Harness

MARA, JUN = {"sender_id": "mara", **ROOM}, {"sender_id": "jun", **ROOM}
WORD = "quinceberry"
SUBJECTS = [{"sender": "mara"}, {"chat": "room"}]


def harness(folder, *script, **settings):
    return Harness(
        *script, store=on_disk(folder), trigger=MENTION, options=Options(record_text=True), **settings
    )


class BySession:
    """An agent whose history is by session, and that writes it when a turn ends."""

    def __init__(self, held=None):
        self.history, self.turns, self._held = {}, [], held

    @hookimpl
    async def respond(self, turn):
        self.turns.append(turn)
        earlier = self.history.get(turn.session_id, "")
        if self._held and "slowly" in turn.message.content:
            await self._held.work(turn)
        self.history[turn.session_id] = earlier + turn.prompt
        return "noted"

    @hookimpl
    async def forget_session(self, session_id):
        self.history.pop(session_id, None)
