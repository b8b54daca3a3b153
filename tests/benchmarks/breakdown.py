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
    "event loop, cancel scopes, tasks": r"/(anyio|asyncio|sniffio)/|/(selectors|weakref|crew|lanes)\.py",
    "four commits, with their jobs and records": r"/stores/|/(journal|jobs|records|events)\.py",
    "hook calls and time limits": r"/(layer_calls|time_limits|instances|_binding|concurrency)\.py",
    "accepting, checking and de-duplicating": r"/(inbox|channel|_rules)\.py",
    "the reply: tags, limits, splitting, outbox": r"/replying/|/(outbox|_split|_measure)\.py",
    "deciding, and running the turn": r"/routing/|/turns\.py",
    "the rest": "",
}


def main(report):
    profile, plain_race, sent = cProfile.Profile(builtins=False), race.race, []

    async def profiled_race(exchange, tally):
        with profile:
            await plain_race(exchange, tally)
        sent.append(tally.sent)

    race.race, race.PASS = profiled_race, 5.0
    with redirect_stdout(io.StringIO()):
        runpy.run_path(PEERS / "drive_channel_router.py")
    functions, seconds = profile.getstats(), Counter()
    for function in functions:
        part = next(part for part, files in PARTS.items() if re.search(files, function.code.co_filename))
        seconds[part] += function.inlinetime
    for part, spent in seconds.most_common():
        report.figure(f"{part}: per cent", spent / seconds.total() * 100)
    report.figure("Python calls for each message", sum(f.callcount for f in functions) / sent[0])
    dearest = max(functions, key=lambda function: function.inlinetime)
    report.figure(
        f"the dearest, {dearest.code.co_qualname}: per cent", dearest.inlinetime / seconds.total() * 100
    )


if __name__ == "__main__":
    Report.run(main)
