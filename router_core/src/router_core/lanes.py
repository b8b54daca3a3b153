"""A queue for each chat, and the tasks that work them off."""

import math
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Iterator
from typing import Generic, TypeAlias, TypeVar

import anyio
import attrs
from anyio.abc import TaskGroup

from channel_sdk.hosting import RedactingLogger
from router_core.concurrency import Signal

T = TypeVar("T")
_Work: TypeAlias = Callable[[str], Awaitable[None]]

#: Items that a task handles before it lets others run. Handlers need not suspend.
BATCH = 16
#: For each channel: the most recent chats, whose tasks wait for more work instead of ending.
MAX_TEAMS = 128


@attrs.define
class _Team:
    work: deque[_Work] = attrs.Factory(deque)
    resting: list[anyio.Event] = attrs.Factory(list)
    #: Tasks that are on their way to `work`. There is one for each piece, so none waits for another.
    called: int = 0
    is_dismissed: bool = False


class Crew:
    """Runs a channel's work in tasks that it uses again, since a new task costs as much as a message.

    A task serves one chat only, so nothing that a plugin leaves in it can reach another chat.
    """

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._teams: OrderedDict[str, _Team] = OrderedDict()

    def start(self, work: _Work, chat_id: str) -> bool:
        """Have a task call `work(chat_id)`. Returns False if the channel has stopped."""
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
    while True:
        team.called -= 1
        while team.work:
            await team.work.popleft()(chat_id)
        if team.is_dismissed:
            return
        team.resting.append(call := anyio.Event())
        while not call.is_set():
            try:
                await call.wait()
            except anyio.get_cancelled_exc_class():
                # Unless the channel is stopping, a plugin has cancelled the task of a call that is over.
                if anyio.current_effective_deadline() == -math.inf:
                    raise


class Lanes(Generic[T]):
    """A lane's items are handled in order, and lanes never wait for each other.

    An item stays in its lane while it is handled.
    """

    def __init__(
        self, handle: Callable[[T], Awaitable[None]], crew: Crew, shrunk: Signal, log: RedactingLogger
    ) -> None:
        self._handle, self._crew, self._shrunk, self._log = handle, crew, shrunk, log
        self._lanes: dict[str, deque[T]] = {}
        self.is_paused = False
        self.size = 0
        self.working = 0

    def put(self, chat_id: str, item: T) -> None:
        self.size += 1
        if lane := self._lanes.get(chat_id):
            lane.append(item)
        else:
            self._lanes[chat_id] = deque([item])
            self.working += self._crew.start(self._work, chat_id)

    def of(self, chat_id: str) -> deque[T] | tuple[()]:
        return self._lanes.get(chat_id, ())

    def heads(self) -> Iterator[T]:
        return (lane[0] for lane in self._lanes.values())

    def __iter__(self) -> Iterator[T]:
        return (item for lane in self._lanes.values() for item in lane)

    def pause(self) -> None:
        """Finish the items in hand, and begin no others."""
        self.is_paused = True

    async def _work(self, chat_id: str) -> None:
        lane, handled = self._lanes[chat_id], 0
        while lane and not self.is_paused:
            try:
                await self._handle(lane[0])
            except Exception:
                self._log.exception("an internal error left work in the store until the next start")
            lane.popleft()
            self.size -= 1
            if lane:
                self._shrunk.notify()
                if (handled := handled + 1) % BATCH == 0:
                    await anyio.lowlevel.checkpoint()
        if not lane:
            del self._lanes[chat_id]
        self.working -= 1
        self._shrunk.notify()
