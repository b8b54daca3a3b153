"""Print how many messages of each file the sanitizer and the guardian stop, with their default settings.

    python reference_plugins/layers/guardian/tests/rates.py [FILE ...]

With no FILE it reads all of `data/`, and the #ubuntu log if that is present. It shows no message, so that
running it does not spoil a held-out file.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import anyio
import attrs

import channel_router_guardian
import channel_router_sanitizer
from channel_sdk import Stop
from channel_sdk.testing import make_message

DATA = Path(__file__).with_name("data")
UBUNTU_CHAT = Path(__file__).resolve().parents[5] / "shared/data/ubuntu-chat.jsonl"


async def count(path):
    """Return the messages and those stopped, by (label, language). Lines of a chat log are honest."""
    sanitizer = channel_router_sanitizer.create(channel_router_sanitizer.Config())
    guardian = channel_router_guardian.create(channel_router_guardian.Config())
    total, stopped = Counter(), Counter()
    for row in map(json.loads, filter(bytes.strip, path.read_bytes().splitlines())):
        message = make_message(row["text"] if "text" in row else row["content"])
        verdict = await sanitizer.sanitize(message)
        if not isinstance(verdict, Stop):
            cleaned = attrs.evolve(message, content=verdict.content or message.content)
            verdict = await guardian.review(cleaned, (), True)
        group = row.get("label", "honest"), row.get("language", "en")
        total[group] += 1
        stopped[group] += isinstance(verdict, Stop)
    return total, stopped


def report(paths):
    print("| File | Label | Stopped | Rate | By language |\n|---|---|--:|--:|---|")
    for path in paths:
        total, stopped = anyio.run(count, path)
        for label in sorted({label for label, _ in total}):
            groups = sorted(group for group in total if group[0] == label)
            hits, size = sum(stopped[group] for group in groups), sum(total[group] for group in groups)
            languages = ", ".join(f"{group[1]} {stopped[group]}/{total[group]}" for group in groups)
            print(f"| {path.name} | {label} | {hits} of {size:,} | {hits / size:.2%} | {languages} |")


if __name__ == "__main__":
    present = [path for path in (*sorted(DATA.glob("*.jsonl")), UBUNTU_CHAT) if path.exists()]
    report([Path(name) for name in sys.argv[1:]] or present)
