"""The hooks, as pluggy specifications: one module for each kind of plugin.

An entry point in `channel_sdk.channels`, `channel_sdk.layers`, `channel_sdk.agents` or
`channel_sdk.observers` names a plugin's module, and its name is what `use` selects. Plugins are trusted code,
with all the rights of the router's process.

Mark each hook with `@hookimpl`. A hook takes the arguments that it wants, by name, and is optional unless it
says otherwise. With `@hookimpl(optionalhook=True)`, a hook that the installed SDK lacks is ignored.

These are refused at load, with the line to change: an unknown or missing hook; an unmarked method named like
a hook; the wrong kind of `def`; an unknown, keyword-only or variadic parameter; `wrapper`, `tryfirst` or
`trylast`; and an unsupported `api_version`.

## Tasks, context and cancellation

All `async def` hooks share one event loop, so none may block. Never cancel a hook's task, which other hooks
use too. Each message, turn and send starts from a fresh copy of the router's `contextvars` context.

A cancelled hook has 0.25 s to end after its time-out, and 5 s otherwise. Then it is abandoned: the router
logs that and goes on, and shutdown does not wait for it.

## Blocking code

An instance's hooks may also be plain `def`, except `respond`, `run`, `handle_webhook`, `ask_confirmation` and
a store's. Plain hooks run concurrently, in up to 64 threads, so guard what they share. A time-out cannot end
a thread, so give your library one too. Reach async code with `anyio.from_thread.run`.

Notes:

Loading:

- Only the plugins that the configuration uses are imported.
- Only the hooks that a plugin's `api_version` began with reserve their names. A later one, such as `admit`,
  may be the name of an unmarked method.
- `optionalhook=True` lets one plugin serve two versions of the SDK.

Cancellation:

- A hook stays in the task in which it began. To cancel something, use a task or cancel scope of your own.
- The context is the one in which the router was entered. A `ContextVar` that a layer sets for a message
  reaches that message's later layers, and neither its turn nor another message.
- From its first wait on, a hook can read the end of its time-out with `anyio.current_effective_deadline()`.
- What a cancelled hook returns is not used. An agent that has marked a side effect has 15 s after a time-out
  or `/stop`, to halt its tools.
- An abandoned hook may still be running beside the next call, outside `max_concurrent`. An abandoned turn's
  methods raise. Give a slow clean-up to a task of your own, and wait for that in `stop`.
- On trio, `trio.run` itself still waits for a hook in a shielded scope.

Threads:

- Each instance has its own 64. A further call waits, within its time-out.
- A time-out or a cancellation ends the wait, and a late result is ignored. The thread counts against the 64
  until the hook returns.
- Call the plain methods of `host` directly. `anyio.from_thread.run` passes no keywords on, so write
  `anyio.from_thread.run(host.storage.update, key, fn, ttl)`.
- An `async def` hook that waits for a thread of its own is abandoned at its time-out. Give
  `anyio.to_thread.run_sync` a `limiter`: without one, calls that hang use up the 40 threads that all plugins
  share.
- `channel-router run` exits 3 s after the router has stopped, even if a thread still hangs. A program of your
  own waits for the thread.
"""

import pluggy

hookspec = pluggy.HookspecMarker("channel_sdk")
hookimpl = pluggy.HookimplMarker("channel_sdk")
