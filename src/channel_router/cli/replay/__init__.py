"""`replay`: recorded messages through the real pipeline, with no platform, agent or store behind it."""

import json as json_module
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import anyio
from cyclopts import Parameter

from channel_router.cli.env_file import EnvFile
from channel_router.cli.opening import read_config, redacted_errors
from channel_router.cli.replay.playback import Line, Result, play
from channel_router.cli.replay.recording import read_recording
from router_core import Outcome
from router_core.admin import plugins_of

#: Reasons that the summary gives for each outcome.
TOP_REASONS = 3


def replay(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    config: Path | None = None,
    json: bool = False,
    env_file: EnvFile = None,
) -> None:
    """Try a policy on recorded messages. Nothing is sent, and the store is not touched.

    The summary counts each outcome with its commonest reasons, and says what each layer in shadow mode would
    have stopped or changed.

    An echo stands in for the agent. It answers at once, so lines that a busy agent would collect are separate
    turns here. It adds each transcript to its reply, unless a layer stops it. Nothing is fetched: a quote
    with an `id` and empty `content` is found only if that message is still buffered or waiting.

    A batch, a cut paste and a turn under `quiet_seconds` wait by the timestamps, and take no real time. A
    step back in time ends the waits that are shorter than the step. A line with no timestamp, from another
    sender or chat than the line before, ends all waits, unless a batch has parts further down.

    Parameters
    ----------
    file
        JSON Lines, with the fields of InboundMessage, or `-` for standard input.
    config
        The policy to try. Default: one console channel, with the default layers.
    json
        Print one object on each line, in the file's order, in place of the summary: `id`, `outcome`,
        `reason`, `layer`, `prompt` (null if no turn ran), `sent` (the texts for the chat) and `on_trial` (the
        `layer`, `result` and `reason` of each layer in shadow mode that stopped, changed or failed). A merged
        turn's `prompt` and `sent` are on the line that triggered.
    """
    setup = read_config(config or {"channels": {"console": {"use": "console"}}}, env_file, needs=["layer"])
    messages, tally = read_recording(file, setup.channels), _Tally()
    # With --json on a terminal, the lines themselves show the progress.
    has_bar = sys.stderr.isatty() and not (json and sys.stdout.isatty())
    with redacted_errors(plugins_of(setup)), _progress(messages.items(), has_bar) as tracked:
        anyio.run(play, setup, messages, tracked, _print_object if json else tally.add)
    if not json:
        tally.show()


@contextmanager
def _progress(messages: Collection[Line], is_shown: bool) -> Iterator[Iterable[Line]]:
    if not is_shown:
        yield messages
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield bar.track(messages, description="Replaying")


def _print_object(result: Result) -> None:
    decision = result.decision
    fields = {"id": decision.message.id, "outcome": decision.outcome, "reason": decision.reason}
    on_trial = [{"layer": s.layer, "result": s.result, "reason": s.detail} for s in result.shadow_steps]
    rest = {"layer": decision.layer, "prompt": result.prompt, "sent": result.sent, "on_trial": on_trial}
    print(json_module.dumps(fields | rest))


class _Tally:
    def __init__(self) -> None:
        self._reasons: dict[str, Counter[str]] = {}
        self._in_shadow_mode: Counter[tuple[str, str]] = Counter()
        self._sent = 0

    def add(self, result: Result) -> None:
        decision = result.decision
        reason = f"{decision.layer}: {decision.reason}" if decision.layer else decision.reason
        if decision.outcome is Outcome.MERGED:  # each has a reason of its own
            reason = "joins the turn of an earlier line"
        self._reasons.setdefault(decision.outcome, Counter())[reason] += 1
        self._in_shadow_mode.update(
            {
                (step.layer, "changed" if step.result == "changed" else "stopped")
                for step in result.shadow_steps
            }
        )
        self._sent += len(result.sent)

    def show(self) -> None:
        from channel_router.cli.display import Output, coloured, counted, plain, print_table

        total = sum(reasons.total() for reasons in self._reasons.values())
        rows: list[list[object]] = []
        for outcome, reasons in sorted(self._reasons.items(), key=lambda item: -item[1].total()):
            common = [f"{reason} ({number:,})" for reason, number in reasons.most_common(TOP_REASONS)]
            more = ["and others"] * (len(reasons) > TOP_REASONS)
            figures = f"{reasons.total():>8,}", f"{reasons.total() / total:>7.2%}"
            rows.append([coloured(outcome), *figures, "; ".join(common + more)])
        if rows:
            print_table(("outcome", "messages", "  share", "reasons"), rows)
        output = Output()
        for (layer, effect), number in sorted(self._in_shadow_mode.items()):
            messages = counted(number, "message")
            output.say(plain(f"Shadow mode: {layer} is not enforced, and would have {effect} {messages}."))
        output.say(
            f"{counted(total, 'message')} replayed; {counted(self._sent, 'text')} would have been sent."
        )
