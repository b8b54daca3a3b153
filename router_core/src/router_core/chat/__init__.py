"""All that the router knows about a channel's chats, as state machines.

Nothing here awaits, reads a clock or calls a plugin. An event goes into `Chats.handle`, and a `Plan` comes
out. The state moves at once, and may be ahead of the store, so plans must be stored in the order made.
"""
