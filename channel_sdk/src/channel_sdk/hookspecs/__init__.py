"""The hooks, as pluggy specifications: one module for each kind of plugin.

A hook takes only the arguments that it wants, by name. Hooks of the plugin's module are plain functions;
hooks of the object that `create` returns are coroutines, or plain functions that run in a thread. A store's
hooks, `respond`, `run`, `handle_webhook` and `ask_confirmation` must be coroutines.

Each message, turn and send starts from a fresh copy of the context in which the router was entered. A hook
that has not ended 0.25 s after its time-out, or 5 s after another cancellation, is abandoned.
"""

import pluggy

hookspec = pluggy.HookspecMarker("channel_sdk")
hookimpl = pluggy.HookimplMarker("channel_sdk")
