"""Tasks that are used again, since starting one costs as much as routing a message."""

import math
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import anyio
import attrs
from anyio.abc import TaskGroup

from router_core.time_limits import TimeLimit

_Work: TypeAlias = Callable[[str, TimeLimit], Awaitable[None]]

#: For each channel: the most recent chats, whose tasks wait for more work instead of ending.
MAX_TEAMS = 128


@attrs.define
class _Team:
    """The tasks of one chat."""

    work: deque[_Work] = attrs.Factory(deque)
    resting: list[anyio.Event] = attrs.Factory(list)
    #: Tasks that are on their way to `work`. There is one for each piece, so none waits for another.
    called: int = 0
    is_dismissed: bool = False


class Crew:
    """A channel's tasks. Each serves one chat, so nothing that a plugin leaves in it can reach another."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._teams: OrderedDict[str, _Team] = OrderedDict()

    def start(self, work: _Work, chat_id: str) -> bool:
        """Have a task call `work(chat_id, its_time_limit)`. Returns False if the channel has stopped."""
        if self._tasks.cancel_scope.cancel_called:
            return False
        team = self._teams.get(chat_id) or self._form_team(chat_id)
        self._teams.move_to_end(chat_id)
        team.work.append(work)
        if team.called < len(team.work):
            team.called += 1
            if team.resting:
                team.resting.pop().set()
            else:
                self._tasks.start_soon(_serve, team, chat_id)
        return True

    def _form_team(self, chat_id: str) -> _Team:
        if len(self._teams) >= MAX_TEAMS:
            _, oldest = self._teams.popitem(last=False)
            oldest.is_dismissed = True
            for call in oldest.resting:
                call.set()
        team = self._teams[chat_id] = _Team()
        return team


async def _serve(team: _Team, chat_id: str) -> None:
    with TimeLimit() as limit:
        while True:
            team.called -= 1
            while team.work:
                await team.work.popleft()(chat_id, limit)
            if team.is_dismissed:
                return
            await _rest(team)


async def _rest(team: _Team) -> None:
    team.resting.append(call := anyio.Event())
    while not call.is_set():
        try:
            await call.wait()
        except anyio.get_cancelled_exc_class():
            # Unless the channel is stopping, a plugin has cancelled the task of a call that is over.
            if anyio.current_effective_deadline() == -math.inf:
                raise
