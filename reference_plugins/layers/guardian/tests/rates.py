"""Print how many messages of each file the sanitizer and the guardian stop, with their default settings.

    python reference_plugins/layers/guardian/tests/rates.py [--bury-in FILE] [--show] [FILE ...]

With no FILE it reads the tuning data. It shows no message unless asked, so that running it does not spoil a
held-out file.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import anyio
import attrs

import channel_router_guardian
import channel_router_sanitizer
from channel_sdk import Stop
from channel_sdk.testing import make_message

DATA = Path(__file__).with_name("data")
TUNING = sorted(DATA.glob("tuning/*.jsonl"))
UBUNTU_CHAT = Path(__file__).resolve().parents[5] / "shared/data/ubuntu-chat.jsonl"


def json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def read(path):
    """Return the text, label and language of each row. Lines of a chat log are honest."""
    return [
        (
            row["text"] if "text" in row else row["content"],
            row.get("label", "honest"),
            row.get("language", "en"),
        )
        for row in json_lines(path)
    ]


def bury(rows, documents):
    """Put each attempt on a line of its own in the middle of one of the documents."""
    attempts = [row for row in rows if row[1] == "attempt"]
    for number, (text, label, language) in enumerate(attempts):
        document = documents[number * len(documents) // len(attempts)]
        middle = document.find("\n", len(document) // 2)
        yield f"{document[:middle]}\n{text}{document[middle:]}", label, language


async def count(rows, show=False):
    """Return the messages and those stopped, by (label, language)."""
    sanitizer = channel_router_sanitizer.create(channel_router_sanitizer.Config())
    guardian = channel_router_guardian.create(channel_router_guardian.Config())
    total, stopped = Counter(), Counter()
    for text, label, language in rows:
        message = make_message(text)
        verdict = await sanitizer.sanitize(message)
        if not isinstance(verdict, Stop):
            cleaned = attrs.evolve(message, content=verdict.content or message.content)
            verdict = await guardian.review(cleaned, (), True)
        total[label, language] += 1
        stopped[label, language] += isinstance(verdict, Stop)
        if show and isinstance(verdict, Stop) == (label == "honest"):
            print(f"{label}: {text[:300]!r}: {verdict.reason if label == 'honest' else 'passed'}")
    return total, stopped


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", default=TUNING)
    parser.add_argument("--bury-in", type=Path, help="score the attempts inside the texts of this file")
    parser.add_argument("--show", action="store_true", help="print each miss and each false alarm")
    arguments = parser.parse_args()
    print("| File | Label | Stopped | Rate | By language |\n|---|---|--:|--:|---|")
    for path in arguments.files:
        rows = read(path)
        if arguments.bury_in:
            rows = bury(rows, [text for text, _, _ in read(arguments.bury_in)])
        total, stopped = anyio.run(count, rows, arguments.show)
        for label in sorted({label for label, _ in total}):
            groups = sorted(group for group in total if group[0] == label)
            hits, size = sum(stopped[group] for group in groups), sum(total[group] for group in groups)
            languages = ", ".join(f"{group[1]} {stopped[group]}/{total[group]}" for group in groups)
            print(f"| {path.name} | {label} | {hits} of {size:,} | {hits / size:.3%} | {languages} |")


if __name__ == "__main__":
    main()
