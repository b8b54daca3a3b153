"""A layer that counts in its storage. As a program, it is a subcommand that counts beside a router."""

import asyncio
import sys
from pathlib import Path

from channel_sdk import Allow, LayerManifest, hookimpl
from router_core.admin import Environment, Store, read_plugin, read_store

#: The host of each instance that was created.
hosts = []


def add_one(count):
    return (count or 0) + 1


@hookimpl
def manifest():
    return LayerManifest(api_version=1)


@hookimpl
def create(host):
    hosts.append(host)
    return Counter(host)


class Counter:
    def __init__(self, host):
        self._storage = host.storage

    @hookimpl
    async def sanitize(self):
        await self._storage.update("count", add_one)
        return Allow()

    @hookimpl
    async def run_verb(self):
        """Add 100, and return how often `fn` was called. The first call waits for a line of input."""
        seen = []

        def add(count):
            if not seen:
                print("has read", flush=True)
                sys.stdin.readline()
            seen.append(count)
            return add_one(count)

        await asyncio.gather(*(self._storage.update("count", add) for _ in range(100)))
        return len(seen)


async def main(path):
    config, _ = read_store(path, Environment())
    layer = read_plugin(path, Environment(), "layer", "counter", {"use": "counter"})
    async with Store(config) as store:
        print(await store.run_verb(layer, "count", "up", {}))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
