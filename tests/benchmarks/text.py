"""Time splitting, tag stripping and rendering on 100,000 and 1,000,000 characters.

    python tests/benchmarks/text.py [--worst]

Exits 1 if ten times the text costs more than 15 times the time, or 1 MB of prose takes 50 ms to split.
"""

import argparse
import platform
import sys
import time
import timeit
from collections.abc import Callable

from channel_sdk import split_message
from channel_sdk.rendering import DiscordMarkdown, PlainText, TelegramHtml
from channel_sdk.tags import visible_reply, visible_so_far

SMALL, LARGE = 100_000, 1_000_000
MAX_RATIO = 15
MAX_PROSE_SECONDS = 0.05
#: A faster call is repeated until it takes this many seconds, to stay above the clock's noise.
MIN_SAMPLE = 0.02

SENTENCE = "The deploy finished at noon, and the café's **new** orders are coming through again. "
#: What each text begins with, and what is repeated after that.
TEXTS = {
    "prose": ("", SENTENCE * 5 + "\n\n"),
    "no spaces": ("", "部署已经完成"),
    "one fence": ("```py\n", "    total = total + price(item) < limit\n"),
    "one line of fences": ("", "~~~a"),
    "unclosed tags": ("", "<internal>"),
}
HARD_FOR_A_PARSER = {
    "open brackets": ("[" * 5000 + "\n\n"),
    "open images": ("![a](" * 1000 + "\n\n"),
    "emphasis": ("*a _b " * 10_000 + "\n\n"),
    "entities": ("&" * 90_000 + "\n\n"),
    "nested quotes": ("> " * 50 + "a\n"),
    "lazy quotes": ("> # a\nb\n"),
    "list items": "- a\n",
    "short lines": "a\n",
    "sparse tables": ("|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "b\n" * 250 + "\n"),
    "addresses": "http://e.org/a ",
    "links": "[a](http://e.org/a) " * 100 + "\n\n",
    "backticks": "".join("`" * n + "a" for n in range(1, 400)) + "\n\n",
    "flags": "🇩🇪",
}


JOBS: dict[str, Callable[[str], object]] = {
    "split, code points": lambda text: split_message(text, 2000),
    "split, UTF-8": lambda text: split_message(text, 2000, "utf8"),
    "tags, streamed": visible_so_far,
    "tags, whole": visible_reply,
    "render, plain": lambda text: PlainText().render(text, 2000, "utf16"),
    "render, Telegram": lambda text: TelegramHtml().render(text, 4096, "utf16"),
    "render, Discord": lambda text: DiscordMarkdown().render(text, 2000, "codepoints"),
}


def filled(head: str, body: str, size: int) -> str:
    return (head + body * (size // len(body) + 1))[:size]


def seconds(job: Callable[[str], object], text: str) -> float:
    """Return the processor time of one call."""
    timer = timeit.Timer(lambda: job(text), timer=time.process_time)
    calls = 1
    while (elapsed := timer.timeit(calls)) < MIN_SAMPLE:
        calls *= 4
    return elapsed / calls


def best_of_five(job: Callable[[str], object], head: str, body: str) -> tuple[float, float]:
    """Time the two sizes by turns, so that a change in the machine's load falls on both."""
    small, large = filled(head, body, SMALL), filled(head, body, LARGE)
    runs = [(seconds(job, small), seconds(job, large)) for _ in range(5)]
    return min(run[0] for run in runs), min(run[1] for run in runs)


def scaling() -> bool:
    print("| Job | Text | 100,000 (ms) | 1,000,000 (ms) | Ratio |\n|---|---|--:|--:|--:|")
    passed = True
    for job_name, job in JOBS.items():
        for text_name, parts in TEXTS.items():
            small, large = best_of_five(job, *parts)
            too_slow = job_name.startswith("split") and text_name == "prose" and large >= MAX_PROSE_SECONDS
            missed = too_slow or large / small > MAX_RATIO
            passed &= not missed
            figures = f"{small * 1000:.3f} | {large * 1000:.3f} | {large / small:.1f}"
            print(f"| {job_name} | {text_name} | {figures}{' MISSED' * missed} |", flush=True)
    return passed


def worst_cases() -> None:
    print("| Text | Render 1,000,000 characters for Telegram (s) |\n|---|--:|")
    for name, body in HARD_FOR_A_PARSER.items():
        print(f"| {name} | {seconds(JOBS['render, Telegram'], filled('', body, LARGE)):.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worst", action="store_true", help="time texts that are hard for a Markdown parser")
    print(f"Python {platform.python_version()}, {platform.machine()}\n")
    if parser.parse_args().worst:
        worst_cases()
    elif not scaling():
        sys.exit(1)
