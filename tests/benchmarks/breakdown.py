"""Where a message's time goes, in the work that beside_peers.py measures. It has no target."""

import cProfile
import io
import re
import runpy
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

from figures import Report

sys.path.append(str(PEERS := Path(__file__).with_name("peers")))
import race

#: A function belongs to the first part that matches its file.
PARTS = {
    "making messages, verdicts, jobs and events": r"<attrs generated",
    "event loop, cancel scopes, tasks": r"/(anyio|asyncio|sniffio)/|/(selectors|weakref)\.py",
    "commits, with their jobs and records": r"/router_core/(stores/|model/|engine/(writer|records)\.py)",
    "hook calls and time limits": r"/router_core/plugins/(workers|instances)\.py|/_binding\.py",
    "accepting, checking and de-duplicating": r"/engine/intake\.py|/hosting/_rules\.py",
    "the chat's state, and its driver": r"/router_core/(chat/|engine/driver\.py)",
    "the reply: tags, limits, splitting, sending": (
        r"/engine/(replies|streaming|sending)\.py|/channel_sdk/(tags/|_split\.py|_measure\.py)"
    ),
    "rules, stages and the turn": r"/router_core/(rules/|engine/(stages|layers|turns|agent_turn)\.py)",
    "the rest": "",
}


def profiled(seconds):
    """Return the profile of each function, and the count of messages."""
    profile, plain_race, sent = cProfile.Profile(builtins=False), race.race, []

    async def profiled_race(exchange, tally):
        with profile:
            await plain_race(exchange, tally)
        sent.append(tally.sent)

    race.race, race.PASS = profiled_race, seconds
    with redirect_stdout(io.StringIO()):
        runpy.run_path(PEERS / "drive_channel_router.py")
    return profile.getstats(), sent[0]


def calls_each(functions, messages):
    return sum(function.callcount for function in functions) / messages


def main(report):
    (functions, messages), seconds = profiled(5.0), Counter()
    for function in functions:
        part = next(part for part, files in PARTS.items() if re.search(files, function.code.co_filename))
        seconds[part] += function.inlinetime
    for part, spent in seconds.most_common():
        report.figure(f"{part}: per cent", spent / seconds.total() * 100)
    report.figure("Python calls for each message", calls_each(functions, messages))
    slowest = max(functions, key=lambda function: function.inlinetime)
    report.figure(
        f"the slowest, {slowest.code.co_qualname}: per cent", slowest.inlinetime / seconds.total() * 100
    )


if __name__ == "__main__":
    Report.run(main)
