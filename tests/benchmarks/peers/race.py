"""The work that every contestant does. It runs in each peer's own environment, so it needs no package."""

import json
import re
import time
from pathlib import Path

TEXT = "Could somebody check the disk on the server?"
STAGES = 5
#: Seconds of processor time in one pass.
PASS = 1.0


class Tally:
    def __init__(self):
        self.stages = self.sent = 0

    def send(self, text):
        assert text == TEXT
        self.sent += 1


def resident_mib(process="self"):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024


async def race(exchange, tally):
    """`exchange` takes one message in, and returns once its echo is sent."""
    await exchange()
    print(json.dumps({"mib": resident_mib()}), flush=True)
    count, began = 1, time.process_time()
    while (elapsed := time.process_time() - began) < PASS:
        for _ in range(100):
            await exchange()
        count += 100
    assert (tally.stages, tally.sent) == (count * STAGES, count)
    print(json.dumps({"rate": (count - 1) / elapsed}), flush=True)
