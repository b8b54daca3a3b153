"""The hooks, as pluggy specifications: one module for each kind of plugin.

A hook takes only the arguments that it wants, by name. Hooks of the plugin's module are plain functions;
hooks of the object that `create` returns are coroutines.
"""

import pluggy

hookspec = pluggy.HookspecMarker("channel_sdk")
hookimpl = pluggy.HookimplMarker("channel_sdk")
