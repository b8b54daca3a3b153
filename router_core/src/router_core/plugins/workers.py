"""Runs the router's jobs, and the hooks that they call.

Most jobs never wait, and a task, a cancel scope and a timer for each would cost more than routing a message.
So one worker runs job after job. The first that does wait keeps that worker, and only then gets a timer.

- Each job has a fresh copy of the context in which the router was entered.
- A hook stays in the task in which it began. If it will not end when told to, it is left behind there, and
  its job goes on in another worker. So a job may hold no cancel scope or lock while it calls a hook.
- Workers are in no task group, so that nothing has to wait for a hook that was left behind.
"""

import asyncio
import ctypes
import math
import threading
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any, Self, TypeAlias, TypeVar

import anyio

from channel_sdk import TemporaryError
from router_core.plugins.errors import HookFailed, Log, contain
from router_core.plugins.loops import Loop, Signal, running_loop

T = TypeVar("T")
Work: TypeAlias = Coroutine[Any, Any, Any] | Generator[Any, Any, Any]

#: Jobs that a worker runs before it lets other tasks run.
BATCH = 64
#: Seconds for a hook to tidy up after its time-out, and after any other cancellation.
TIME_OUT_GRACE = 0.25
CANCEL_GRACE = 5.0
#: Cancellations that a hook may swallow at full speed. anyio repeats one at each turn of the event loop.
MAX_SWALLOWED = 100
#: A job that yields this rests in no task until it is resumed, which is cheaper than a new job.
PARK = object()


class Job:
    result: Any = None
    #: What it raised; or, while it is queued, what its hook did.
    error: BaseException | None = None
    is_cancelled = is_parked = is_done = False
    #: Both only while it waits.
    scope: anyio.CancelScope | None = None
    call: "Call | None" = None

    def __init__(self, work: Work, context: Context, on_done: "Callable[[Job], object]") -> None:
        self.work, self.context, self.on_done = work, context, on_done

    def cancel(self) -> None:
        self.is_cancelled = True
        if self.call:
            self.call.end("was cancelled")
        elif self.scope:
            self.scope.cancel()


class Call:
    """One call of a hook, with its time limit. Pass one to `Instance.call` to pause or to end it."""

    # These are set once the hook waits.
    workers: "Workers"
    plugin: object
    work: Coroutine[Any, Any, Any]
    request: object
    has_waited = False
    job: Job | None = None
    #: Why it was ended.
    failure: str | None = None
    _timer: asyncio.TimerHandle | None = None
    _is_paused, _since = False, 0.0
    #: Seconds to tidy up after its time-out.
    grace = TIME_OUT_GRACE

    def __init__(self, seconds: float | None) -> None:
        self._seconds = self._left = seconds

    def run_clock(self, *, is_paused: bool | None = None) -> None:
        self._is_paused = self._is_paused if is_paused is None else is_paused
        if self.job is None or self.failure or self._left is None or bool(self._timer) != self._is_paused:
            return
        if self._timer:
            self.stop_timer()
            self._left -= anyio.current_time() - self._since
        else:
            self._since = anyio.current_time()
            self._timer = self.workers.loop.call_later(max(self._left, 0), self.time_out)
            if self.job.scope:  # a hook budgets its time by `anyio.current_effective_deadline()`
                self.job.scope.deadline = self._since + self._left

    def time_out(self) -> None:
        self.end(f"timed out after {self._seconds:g} s", self.grace)

    def end(self, reason: str, grace: float = CANCEL_GRACE) -> None:
        """Cancel the hook. Whatever it does now, its caller gets `HookFailed` within `grace` seconds."""
        if self.job and self.job.scope and not self.failure:
            self.failure = reason
            self.job.scope.cancel()
            self.stop_timer()
            self._timer = self.workers.loop.call_later(grace, self.workers.abandon, self)

    def stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            if self.job and self.job.scope:
                self.job.scope.deadline = math.inf


class Workers:
    loop: Loop

    def __init__(self, log: Log) -> None:
        self._log = log
        self._queue: deque[Job] = deque()
        self._waiting: set[Job] = set()
        #: The event loop has only weak references to them.
        self._tasks: set[object] = set()
        #: The job whose own code is running, which a hook's is not.
        self.current: Job | None = None
        self._has_worker = self._is_open = False
        self._wakeup: asyncio.Future[None] | None = None
        self._changed, self._closed = Signal(), Signal()

    async def __aenter__(self) -> Self:
        self.loop, self._context, self._is_open = running_loop(), copy_context(), True
        self._thread, self._token = threading.current_thread(), anyio.lowlevel.current_token()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        self._closed.notify()
        for job in (*self._queue, *self._waiting):
            job.cancel()
        self._wake()
        with anyio.move_on_after(CANCEL_GRACE + 1, shield=True):
            await self._changed.until(lambda: not (self._has_worker or self._waiting))

    def start(self, work: Work, on_done: Callable[[Job], object]) -> Job:
        self._queue.append(job := Job(work, self._context.copy(), on_done))
        if self._wakeup or not self._has_worker:
            self._wake()
        return job

    def on_loop(self, function: Callable[..., T], *arguments: object) -> T:
        """Call a function in the event loop's thread, for a plugin that may be in another."""
        if threading.current_thread() is self._thread:
            return function(*arguments)
        return anyio.from_thread.run_sync(function, *arguments, token=self._token)

    def resume(self, parked: Job) -> None:
        """It overtakes a long queue, so that what it waits for next goes on while the rest of that runs."""
        parked.is_parked = False
        self._queue.insert(BATCH, parked)
        if self._wakeup or not self._has_worker:
            self._wake()

    async def run(self, work: Coroutine[Any, Any, T], *, to_the_end: bool = False) -> T:
        """Run a job from any task. Cancelling that cancels the job and waits for it, unless `to_the_end`."""
        done = anyio.Event()
        job = self.start(work, lambda _: done.set())
        try:
            await done.wait()
        except anyio.get_cancelled_exc_class():
            if not to_the_end:
                job.cancel()
                with anyio.CancelScope(shield=True):
                    await done.wait()
            raise
        if job.is_cancelled:
            raise TemporaryError("the router has stopped")
        if job.error:
            raise contain(job.error)
        return job.result  # type: ignore[no-any-return]

    def is_calling(self, plugin: object) -> bool:
        return any(job.call and job.call.plugin is plugin for job in self._waiting)

    def log_failure(self, job: Job) -> None:
        if job.error and not job.is_cancelled:
            self._log.error("an internal error", exc_info=job.error)

    def abandon(self, call: Call) -> None:
        self._log.error("%s %s, and is abandoned since it does not end", call.plugin, call.failure)
        self._settle(call)

    def _wake(self) -> None:
        if wakeup := self._wakeup:
            self._wakeup = None
            if not wakeup.done():
                wakeup.set_result(None)
        elif self._queue and not self._has_worker:
            self._has_worker = True
            self._tasks.add(self.loop.create_task(self._work(), context=self._context.copy()))

    async def _work(self) -> None:
        task = self.loop.current_task()
        try:
            # The error is for the scopes that a hook has left open.
            with suppress(RuntimeError), anyio.CancelScope() as scope:
                try:
                    while (waiting := self._run_queue(task)) is None and (self._queue or self._is_open):
                        if self._queue:
                            await anyio.lowlevel.checkpoint()
                        else:
                            self._wakeup = wakeup = self.loop.create_future()
                            await wakeup
                finally:
                    self._has_worker, self._wakeup = False, None
                    self._wake()
                if waiting and task and task.cancelling() and not isinstance(waiting[1], Call):
                    # An earlier hook has cancelled this task, which must not end the router's own work.
                    with suppress(asyncio.CancelledError):
                        await asyncio.sleep(0)
                    task.uncancel()
                if waiting:
                    await self._stay_with(*waiting, scope)
        finally:
            self._tasks.discard(task)
            self._changed.notify()

    def _run_queue(self, task: "asyncio.Task[Any] | None") -> tuple[Job, object] | None:
        """Return the first job that waits, with its request of the event loop."""
        queue = self._queue
        for _ in range(BATCH):
            if not queue or (task and task.cancelling()):  # a hook's doing, which ends this worker
                break
            job = queue.popleft()
            if (request := self._step(job, None, job.error)) is not PARK:
                return job, request
        return None

    def _step(self, job: Job, answer: object, error: BaseException | None) -> object:
        """Let a job go on until it waits, and return its request of the event loop. `PARK` if it has none."""
        self.current = job
        try:
            if (job.is_cancelled or not self._is_open) and (error is None or isinstance(error, Exception)):
                job.is_cancelled = True
                job.context.run(job.work.close)
            else:
                job.error = None
                step: Callable[[Any], object] = job.work.throw if error else job.work.send
                request = job.context.run(step, error or answer)
                job.is_parked = request is PARK
                return request
        except StopIteration as done:
            job.result = done.value
        except KeyboardInterrupt:
            raise
        except BaseException as failure:
            job.error = failure
        finally:
            self.current = error = None  # a traceback keeps this frame, so a cycle would keep the plugin
        job.is_done = True
        job.on_done(job)
        return PARK

    @types.coroutine
    def _stay_with(self, job: Job, request: object, scope: anyio.CancelScope) -> Generator[Any, Any, None]:
        """Do what `await` does, for a job that has already made its first request."""
        self._waiting.add(job)
        job.scope = scope
        while request is not PARK:
            answer = error = None
            if isinstance(request, Call):
                job.call, request.job, request.has_waited = request, job, True
                request.run_clock()
            if job.is_cancelled:
                job.cancel()
            if not isinstance(request, Call):
                try:
                    answer = yield request
                except BaseException as thrown:
                    error = thrown
            else:
                answer, error = yield from self._follow(request, job.context)
                if scope.cancel_called and not request.failure:  # its deadline came before the timer
                    request.time_out()
                self._settle(request)
                if request.failure:  # this worker's scope is spent
                    error = None
                    return
            request, error = self._step(job, answer, error), None
        self._waiting.discard(job)
        job.scope = None

    def _follow(
        self, call: Call, context: Context
    ) -> Generator[Any, Any, tuple[object, BaseException | None]]:
        """Likewise for a hook. Return its result and its error."""
        request, swallowed, since = call.request, 0, 0.0
        while True:
            step: Callable[[Any], object]
            try:
                step, answer = call.work.send, (yield request)
            except BaseException as thrown:
                step, answer = call.work.throw, thrown
            if call.failure and (
                isinstance(answer, BaseException) or anyio.current_effective_deadline() == -math.inf
            ):
                swallowed, since = swallowed + 1, since or anyio.current_time()
                if swallowed > MAX_SWALLOWED:
                    yield from self._pause((anyio.current_time() - since) / 10).__await__()
                if call.job is None and not self._is_open:  # the event loop would wait for it
                    break
            try:
                request = context.run(step, answer)
            except StopIteration as done:
                return done.value, None
            except BaseException as error:
                return None, contain(error)
            finally:
                del answer  # an error, whose traceback would make a cycle that keeps the plugin alive
        anyio.CancelScope(shield=True).__enter__()  # or the scopes that it has open would go on cancelling
        # Never freed: Python would first close it, which it would swallow too, perhaps for ever.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(call.work))
        return None, None

    async def _pause(self, seconds: float) -> None:
        """Keep a hook from spinning a core. It still runs, since it may only be waiting for its own tasks."""
        with suppress(asyncio.CancelledError), anyio.move_on_after(seconds, shield=True):
            await self._closed.until(lambda: not self._is_open)

    def _settle(self, call: Call) -> None:
        call.stop_timer()
        if job := call.job:
            job.call = call.job = None
            if call.failure:
                self._waiting.discard(job)
                job.scope, job.error = None, HookFailed(call.failure)
                self._queue.append(job)
                self._wake()
