"""Prints one figure for beside_released.py, of whichever commit this Python has installed."""

import asyncio
import sys

import breakdown
import catching_up
import routing
import scaling


def calls():
    functions, messages = breakdown.profiled(1.0)
    return breakdown.calls_each(functions, messages)


def memory(chats):
    _, mib = scaling.cost(scaling.chats, chats)
    return mib * 1024 / chats


MEASURES = {
    "calls": calls,
    "memory": memory,
    "sqlite": lambda: asyncio.run(routing.sqlite_rate()),
    "backlog": lambda: asyncio.run(catching_up.rate()),
}

if __name__ == "__main__":
    print(MEASURES[sys.argv[1]](*map(int, sys.argv[2:])))
