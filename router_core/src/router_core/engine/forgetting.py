"""The operator's `forget`: the waiting work, the sessions, the plugins and the decision log, in that order.

The node that runs the channel carries it out, since it has the buffers. With no router, the command does.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import attrs

from channel_sdk import ChannelRouterError, Outcome
from router_core.chat.events import Erase
from router_core.engine.driver import Driver
from router_core.engine.services import Services
from router_core.engine.sessions import EndedSessions, Reader, Sessions, erases_senders
from router_core.engine.writer import Writer
from router_core.model.jobs import Forget, load_job
from router_core.model.plan import Plan, router_space, store_name, stored_value
from router_core.plugins.errors import describe
from router_core.plugins.instances import Instance
from router_core.plugins.registry import Pipeline
from router_core.rules.forgetting import erase_from_jobs

#: Seconds for one hook.
HOOK_TIMEOUT = 300.0
#: Seconds for which a report waits for the command to read it.
REPORT_LIFETIME = 3_600.0
RECORD_PAGE = 500
_HOOKS = "forget", "forget_senders", "forget_session"
#: The outcomes of messages that an agent may have read.
_READ = {Outcome.BUFFERED, Outcome.TRIGGERED, Outcome.MERGED, Outcome.EDITED}


@attrs.define
class Report:
    #: By what it was, such as "waiting message".
    erased: dict[str, int] = attrs.Factory(dict)
    #: What plugins have said, and what is not erased since it failed.
    notes: list[str] = attrs.Factory(list)
    failures: list[str] = attrs.Factory(list)


def report_key(order: Forget) -> str:
    return f"forgotten/{order.id}"


class Forgetting:
    def __init__(
        self, services: Services, pipeline: Pipeline, channel: Callable[[], Instance], driver: Driver | None
    ) -> None:
        """`channel` returns an instance of the channel's plugin that may be asked without a start."""
        self._store, self._log = services.store, services.log
        self._pipeline, self._channel, self._driver = pipeline, channel, driver
        self._services, self._has_sessions_left = services, False
        self._channel_id = pipeline.policy.channel.id
        self._writer = driver.writer if driver else Writer(services, self._channel_id)
        self._sessions = driver.sessions if driver else Sessions(self._store, self._channel_id, self._writer)
        self._report = Report()

    async def run(self, erase: Erase) -> Report:
        """A driver's chats have been told `erase` already."""
        try:
            await self._erase(erase)
        except Exception as error:
            self._fail("the store", error)
        notes, failures = dict.fromkeys(self._report.notes), dict.fromkeys(self._report.failures)
        report = Report(dict(sorted((+erase.erased).items())), list(notes), list(failures))
        # Also after a failure, or a later start would erase what has been said since.
        (plan := Plan()).remove.append(erase.order.id)
        if self._driver:
            space, key, now = router_space(self._channel_id), report_key(erase.order), self._store.now()
            plan.values.append(stored_value(space, key, attrs.asdict(report), now, REPORT_LIFETIME))
        await self._commit(plan)
        return report

    async def _erase(self, erase: Erase) -> None:
        order, driver = erase.order, self._driver
        readers = await self._sessions.readers(order.sender_id, order.chat_id)
        chat_ids = {order.chat_id} if order.chat_id else await self._chats_of(order)
        chat_ids |= {reader.chat_id for reader in readers}
        sessions = await self._end_sessions(order, chat_ids, readers)
        erase.next_sessions = sessions.following
        erase.erased["session"] += len(sessions.following)
        await (self._erase_in_chats(driver, erase) if driver else self._erase_jobs(erase))
        for plugin in self._services.plugins:
            if not driver:
                await self._start(plugin)
            if plugin.spec.kind != "agent":
                await self._ask_to_forget(plugin, order)
        ask_agents = partial(self._ask_agents, order, sessions.ids)
        if driver:
            # A running turn may have read the words in its history, and write them back when it ends.
            running = await driver.erasure.between_turns(ask_agents, order.chat_id)
            concerned = [turn for turn in running if turn.message.chat_id in chat_ids]
            await driver.changed.until(lambda: driver.erasure.running.keys().isdisjoint(concerned))
        else:
            await ask_agents()
        try:
            await self._ask_to_forget(self._channel(), order)
        except ChannelRouterError as error:
            self._fail(f"channel {self._channel_id!r}", error)
        if not self._has_sessions_left:  # or a second try would not find them
            await self._sessions.unlist(readers)
            erase.erased["record entry"] += await self._store.call("delete_records", self._subject(order))
        await self._store.call("prune", {"now": self._store.now()})  # a plugin cannot see what has expired
        await self._ask_to_forget(self._store.instance, order)

    async def _end_sessions(
        self, order: Forget, chat_ids: set[str], readers: Sequence[Reader]
    ) -> EndedSessions:
        """A sender's words go with the whole session, where the agent cannot take them out of one."""

        def has_only_sessions(chat_id: str) -> bool:
            agent = self._pipeline.chats.get(chat_id, self._pipeline).agent
            return bool(agent and not erases_senders(agent.instance))

        if order.sender_id:
            chat_ids = {*filter(has_only_sessions, chat_ids), *(reader.chat_id for reader in readers)}
        is_migrated = await self._store.is_migrated()
        return await self._sessions.end(
            chat_ids, readers if order.sender_id else None, is_migrated=is_migrated
        )

    async def _chats_of(self, order: Forget) -> set[str]:
        chat_ids, before = set(), None
        while page := await self._store.call("read_records", {"before": before, "limit": RECORD_PAGE}):
            for _, entry in page:
                is_theirs = (entry["channel"], entry.get("sender")) == (self._channel_id, order.sender_id)
                if is_theirs and entry["outcome"] in _READ:
                    chat_ids.add(entry["chat"])
            before = page[-1][0]
        return chat_ids

    async def _erase_in_chats(self, driver: Driver, erase: Erase) -> None:
        for _ in range(2):  # work that was under way may have queued more before it ended
            driver.handle(None, erase)
            await driver.changed.until(lambda: all(has_ended() for has_ended in erase.ends))
        await driver.writer.commit()

    async def _erase_jobs(self, erase: Erase) -> None:
        items, plan = [], Plan()
        for job in await self._store.call("read_jobs", {"channel_id": store_name(self._channel_id)}):
            try:
                items.append(load_job(job, is_restored=True)[1])
            except Exception:
                self._report.failures.append(f"the job {job.id} cannot be read, and stays in the store")
        erase.erased.update(erase_from_jobs(erase.order, erase.next_sessions, items, plan))
        await self._commit(plan)

    async def _start(self, plugin: Instance) -> None:
        """A bot that is out of service may have no valid key, and must still be able to forget."""
        if plugin.spec.kind != "observer" and any(hook in plugin.hooks for hook in _HOOKS):
            try:
                await plugin.start(HOOK_TIMEOUT)
            except Exception as error:
                note = f"{plugin} is asked without a start, which has failed: {describe(error)}"
                self._report.notes.append(self._log.clean(note))
        plugin.skip_start()

    async def _ask_agents(self, order: Forget, session_ids: Sequence[str]) -> None:
        for agent in self._services.plugins:
            if agent.spec.kind == "agent":
                await self._erase_history(agent, order, session_ids)
                await self._ask_to_forget(agent, order)

    async def _erase_history(self, agent: Instance, order: Forget, session_ids: Sequence[str]) -> None:
        if order.sender_id and "forget_senders" in agent.hooks:
            offered = {"channel_id": self._channel_id, "sender_ids": frozenset([order.sender_id])}
            if await self._call(agent, "forget_senders", offered):
                self._report.notes.append(f"{agent}: its history now has nothing of the sender")
        if "forget_session" in agent.hooks:
            for session_id in session_ids:
                if not await self._call(agent, "forget_session", {"session_id": session_id}):
                    self._has_sessions_left = True
                    return
            if session_ids and order.sender_id and not erases_senders(agent):
                note = "it erases only whole sessions, so other people's words in those are gone too"
                self._report.notes.append(f"{agent}: {note}")
        elif session_ids and "forget" not in agent.hooks:
            note = "it has no hook forget_session, so any history that it keeps is out of use, but not erased"
            self._report.notes.append(f"{agent}: {note}")

    async def _ask_to_forget(self, plugin: Instance, order: Forget) -> None:
        if "forget" in plugin.hooks:
            await self._call(plugin, "forget", self._subject(order))

    async def _call(self, plugin: Instance, hook: str, offered: Mapping[str, object]) -> bool:
        try:
            words = await plugin.call(hook, offered, HOOK_TIMEOUT)
        except Exception as error:
            self._fail(str(plugin), error)
            return False
        if words and hook == "forget":
            self._report.notes.append(self._log.clean(f"{plugin}: {words}"))
        return True

    def _fail(self, who: str, error: Exception) -> None:
        self._report.failures.append(self._log.clean(f"{who}: {describe(error, quoting=False)}"))
        if self._driver or not isinstance(error, ChannelRouterError):
            self._log.error("%s could not forget: %s", who, describe(error))

    def _subject(self, order: Forget) -> dict[str, object]:
        return {"channel_id": self._channel_id, "sender_id": order.sender_id, "chat_id": order.chat_id}

    async def _commit(self, plan: Plan) -> None:
        await self._writer.commit(plan, may_wait=self._driver is not None)
