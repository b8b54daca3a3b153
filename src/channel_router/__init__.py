"""The command `channel-router`, and the servers that it listens with. The library is `router_core`."""

__version__ = "0.2.0"
