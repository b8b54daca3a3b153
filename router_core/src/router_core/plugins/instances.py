"""A plugin that has been created: starting it, calling it and stopping it."""

import types
from collections.abc import Generator, Mapping
from typing import Any, Self

import anyio

from channel_sdk import Host
from router_core.plugins.errors import Log, contain, describe
from router_core.plugins.specs import PluginSpec
from router_core.plugins.workers import Call, Job, Workers

#: Seconds.
STOP_TIMEOUT = 10.0


class Instance:
    """Whatever its hooks do, callers see a result or an ordinary `Exception`."""

    def __init__(self, spec: PluginSpec, host: Host, workers: Workers, log: Log) -> None:
        self.spec, self._workers, self._log = spec, workers, log
        hooks = spec.create(host)
        self.hooks, self.warnings = hooks.bound, hooks.warnings
        self._parameters = hooks.parameters
        self._needs_stop = self._is_started = "start" not in self.hooks
        self._late_start: Job | None = None
        self._starting = anyio.Semaphore(1, fast_acquire=True)

    def __str__(self) -> str:
        spec = self.spec
        return f"{spec.kind} {spec.type if spec.kind == 'store' else spec.id!r}"

    def takes(self, hook: str, argument: str) -> bool:
        return argument in self._parameters.get(hook, ())

    async def start(self, timeout: float | None = None) -> None:
        """A layer or agent gets no `timeout` at start-up, since it may have a model to download."""
        async with self._starting:
            self._needs_stop = True
            if not self._is_started:
                await self.call("start", {}, timeout)
                self._is_started = True

    def skip_start(self) -> Self:
        """For `forget`, which must not connect a channel."""
        self._is_started = True
        return self

    def start_soon(self) -> None:
        """A setter added it. Were its first call to start it, that call's time-out would limit the start."""

        def report(job: Job) -> None:
            if isinstance(job.error, Exception):  # each call to it tries again
                self._log.error("%s cannot start: %s", self, describe(job.error))

        self._late_start = self._workers.start(self.start(), report)

    async def stop(self, timeout: float = STOP_TIMEOUT) -> None:
        """Not for a job to call, since it is shielded."""
        if self._late_start:
            self._late_start.cancel()
        with anyio.CancelScope(shield=True):
            async with self._starting:
                needs_stop, self._needs_stop = self._needs_stop, False
                self._is_started, self._late_start = "start" not in self.hooks, None
            if needs_stop and "stop" in self.hooks:
                try:
                    await self.call("stop", {}, timeout)
                except Exception:
                    self._log.exception("%s failed to stop", self)

    @types.coroutine
    def call(
        self, hook: str, offered: Mapping[str, object], limit: float | Call | None = None
    ) -> Generator[Any, Any, Any]:
        """Await a hook, from a job or from any task. If it waits, the job's worker takes it from here."""
        workers = self._workers
        if (job := workers.current) is None:
            return (yield from workers.run(self._call_in_job(hook, offered, limit)).__await__())
        workers.current = None
        try:
            is_ready = self._is_started or hook in ("start", "stop")
            work = self.hooks[hook](offered) if is_ready else self._start_first(hook, offered)
            request = work.send(None)
        except StopIteration as done:
            return done.value
        except BaseException as error:
            raise contain(error)  # noqa: B904  # it is the same error, or has that as its cause
        finally:
            workers.current = job
        call = limit if isinstance(limit, Call) else Call(limit)
        call.workers, call.plugin, call.work, call.request = workers, self, work, request
        return (yield call)

    async def _call_in_job(self, *arguments: Any) -> Any:
        return await self.call(*arguments)

    async def _start_first(self, hook: str, offered: Mapping[str, object]) -> Any:
        """A setter added it to a running router, and its start is under way or has failed."""
        await self.start()
        return await self.hooks[hook](offered)
