"""Ends a server's process group. Run as a script, it does so once the router is gone, however that ended.

A server should exit when its input closes, but one that is busy does not, and nor do its children.
"""

import os
import signal
import sys
import time
from contextlib import suppress

#: Seconds between SIGTERM and SIGKILL.
EXIT_SECONDS = 2.0


def end_group(group: int) -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        while time.monotonic() < deadline:
            time.sleep(0.02)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)


# Only the router holds the pipe's other end, so this read lasts as long as the router does.
if __name__ == "__main__" and (told := sys.stdin.read()):
    end_group(int(told))
