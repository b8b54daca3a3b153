"""Messages a second and added time, from `emit` to `send_message`. Rates are the best of five."""

import asyncio
import statistics
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import chat_log
from figures import Report
from load import echoing, loaded, said, sqlite_in

from channel_sdk import InboundMessage
from router_core import Options, TriggerConfig

CHATS, EACH = 64, 200
PACE, PACED = 100, 2_000


def recorded():
    rows = chat_log.rows()
    return [InboundMessage(**row | {"timestamp": datetime.fromisoformat(row["timestamp"])}) for row in rows]


def router_for(messages, mode):
    """The log is one chat, sent unpaced, so it would overflow while the guardian first loads a script."""
    router = echoing(layers=True, options=Options(max_waiting_per_chat=len(messages)))
    router.set_trigger_config("load", TriggerConfig(mode=mode))
    return router


async def chat_log_rate(messages, mode):
    router, outcomes = router_for(messages, mode), Counter()
    router.subscribe(lambda decision: outcomes.update([decision.outcome]))
    async with loaded(router) as load:
        began = time.process_time()
        for message in messages:
            await load.emit(message)
        await router.wait_idle()
        seconds = time.process_time() - began
    assert outcomes.total() == len(messages)
    assert not outcomes["not_allowed"] + outcomes["overloaded"] + outcomes["layer_failed"]
    return len(messages) / seconds


async def sqlite_rate():
    async def talk(chat):
        for number in range(EACH):
            await load.emit(said(number, chat))

    with tempfile.TemporaryDirectory() as folder:
        async with loaded(router := echoing(sqlite_in(folder))) as load:
            began = time.perf_counter()
            await asyncio.gather(*map(talk, range(CHATS)))
            await router.wait_idle()
            seconds = time.perf_counter() - began
    assert load.sent == CHATS * EACH
    return load.sent / seconds


async def added_milliseconds():
    """Messages leave on the clock, whether or not earlier ones have been answered."""
    with tempfile.TemporaryDirectory() as folder:
        async with loaded(echoing(sqlite_in(folder), layers=True)) as load:
            began, start, exchanges = time.perf_counter(), datetime.now(UTC) - timedelta(hours=1), []
            for number in range(PACED):
                await asyncio.sleep(began + number / PACE - time.perf_counter())
                # Stamped a second apart, since the default ceiling of a channel is below this pace.
                message = said(number, number % 500, timestamp=start + timedelta(seconds=number))
                exchanges.append(asyncio.create_task(load.exchange(message)))
            return [seconds * 1000 for seconds in await asyncio.gather(*exchanges)]


def best_of_five(measure, *arguments):
    return max(asyncio.run(measure(*arguments)) for _ in range(5))


def main(report):
    messages = recorded()
    for mode in ("mention", "all"):
        rate = best_of_five(chat_log_rate, messages, mode)
        report.figure(f"default layers on the chat log, mode {mode}: messages/s", rate, at_least=8_000)
    report.figure(f"SQLite, {CHATS} chats: messages/s", best_of_five(sqlite_rate), at_least=4_000)
    percentiles = statistics.quantiles(asyncio.run(added_milliseconds()), n=100)
    report.figure("default layers on SQLite: median ms added", percentiles[49], at_most=3)
    report.figure("default layers on SQLite: 99th percentile of ms added", percentiles[98], at_most=10)


if __name__ == "__main__":
    Report.run(main)
