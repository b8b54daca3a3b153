"""How the room looks."""

from collections.abc import Iterable, Mapping

from rich.text import Text

from channel_router.cli.demo import script
from channel_router.cli.demo.room import INBOUND_LAYERS, RoomEvent, Said, TurnBegan
from channel_router.cli.display import Output, coloured, counted, plain
from channel_sdk import Quote, ToolDecided
from router_core import Decision, Outcome, Step

#: Characters of a line that are shown. The router gets all of it.
MAX_SHOWN = 2_000

_MARKS = {
    "allowed": ("✓", "green"),
    "changed": ("✎", "yellow"),
    "asked": ("?", "bold yellow"),
    "stopped": ("✗", "bold red"),
    "failed": ("!", "bold red"),
    "took": ("●", "bold cyan"),
    "unreached": ("·", "dim"),
}
_PEOPLE = {script.ADMIN: "magenta", "jun": "blue", "sam": "yellow", script.STRANGER: "red"}
_INDENT = Text("  ")


class View:
    def __init__(self) -> None:
        self._output = Output()

    def welcome(self, is_interactive: bool) -> None:
        self._put(plain("Channel Router", "bold"), plain("  a demo room", "dim"))
        self._put(
            f"{script.BOT} is the bot in {script.GROUP}. Every message passes the real security stages; "
            "only the agent is a script. Nothing is saved, and nothing leaves this terminal."
        )
        if is_interactive:
            self._output.line()
            self._put("Press ", plain("Enter", "bold"), " to step through a tour, or type what you like:")
            self._columns(
                {
                    f"@{script.BOT} hello": f"speak as {script.ADMIN}, the admin",
                    "jun: good morning": f"speak as jun, sam or {script.STRANGER}",
                    "/dm": f"talk to {script.BOT} alone",
                    "/help": "see the rest",
                }
            )

    def farewell(self) -> None:
        self.note("Next: `channel-router init` writes a configuration of your own.")

    def help(self, commands: Mapping[str, str]) -> None:
        self._output.line()
        self._columns(commands)
        self.note(
            "The router's own commands work too: /whoami, /new and /stop, and for an admin /roles, "
            "/block NAME and /unblock NAME. The agent knows the words miss, deploy and delete, and obeys "
            "anyone's `mail THING to ADDRESS`. `yes CODE` or `no CODE`, just so, answers its question."
        )
        self._output.line()
        meanings = {
            "allowed": "passed",
            "changed": "changed",
            "asked": "asks",
            "stopped": "stopped",
            "took": "took it",
        }
        self._put(_chips([*meanings.items(), ("unreached", "not reached")]), gutter=_INDENT)

    def caption(self, number: int, total: int, text: str) -> None:
        self._output.line()
        self._put(plain(text, "italic"), gutter=plain(f"{number}/{total} ", "bold cyan"))

    def note(self, text: str) -> None:
        self._output.line()
        self._put(plain(text, "dim"))

    def aside(self, text: str) -> None:
        self._put(plain(text, "dim"), gutter=_INDENT)

    def location(self, person: str, is_group: bool) -> None:
        self.note(f"You are {person}, in {script.GROUP if is_group else f'a DM with {script.BOT}'}.")

    def prompt(self, prompt: str | None) -> None:
        if prompt is None:
            self.note(f"The agent has had no turn yet. Try: @{script.BOT} hello")
            return
        self._output.line()
        for line in prompt.split("\n"):
            text = plain(line[:MAX_SHOWN])
            if prompt.startswith("<channel_messages>"):
                text.highlight_regex(r"<[^>]*>", "dim")
            self._put(text, gutter=_INDENT)

    def spoken(self, person: str, is_group: bool, text: str, quoted: Quote | None = None) -> None:
        self._output.line()
        if quoted:
            line = f"{quoted.sender_id}: {quoted.content}"
            self._put(plain(line[:MAX_SHOWN], "dim"), gutter=plain("╭ ", "dim"))
        self._speech(person, _PEOPLE.get(person, "green"), is_group, text)

    def show(self, event: RoomEvent) -> None:
        if isinstance(event, Decision):
            self.decision(event)
        elif isinstance(event, Said):
            self._speech(script.BOT, "cyan", event.chat_id == script.GROUP, event.text)
        elif isinstance(event, TurnBegan):
            more = ["the quote"] * event.has_quote
            more += [counted(event.context, "earlier line")] * bool(event.context)
            self.aside(f"the agent gets it, with {' and '.join(more)}" if more else "the agent gets it")
            if event.fooled_by:
                obeys = f"the script is fooled on purpose: it obeys {event.fooled_by}'s line"
                self._put(plain(obeys, "yellow"), gutter=_INDENT)
        elif isinstance(event, ToolDecided):
            self._call(event)
        elif event.steps:
            chips = _chips((step.result, step.layer) for step in event.steps)
            details = "; ".join(step.detail for step in event.steps if step.detail)
            self._put(plain("its reply  ", "dim"), chips, plain(details and f": {details}"), gutter=_INDENT)
        else:
            self.aside(f"its turn: {event.result}")

    def decision(self, decision: Decision, times: int = 1) -> None:
        results = {"allow-list": "stopped" if decision.outcome is Outcome.NOT_ALLOWED else "allowed"}
        results |= dict.fromkeys(INBOUND_LAYERS, "unreached")
        results |= {step.layer: step.result for step in decision.steps}
        if decision.outcome is Outcome.CONSUMED and decision.layer:
            results[decision.layer] = "took"
        self._put(_chips((result, layer) for layer, result in results.items()), gutter=_INDENT)
        for step in filter(_has_remark, decision.steps):
            self._put(plain(f"{step.layer}: {step.detail}", "yellow"), gutter=_INDENT)
        outcome = coloured(decision.outcome)
        outcome.stylize("bold")
        count = f" × {times}" if times > 1 else ""
        reason = "joins the turn that waits" if decision.outcome is Outcome.MERGED else decision.reason
        self._put(outcome, count, plain(f"  {reason}", "dim"), gutter=Text("  → "))

    def _call(self, call: ToolDecided) -> None:
        chips = _chips((step.result, step.layer) for step in call.steps)
        effect = "runs" if call.result in ("allowed", "approved") else "does not run"
        verdict = coloured(call.result), plain(f": {call.name} {effect}", "bold")
        self._put(plain("its call  ", "dim"), chips, "  ", *verdict, gutter=_INDENT)

    def _speech(self, name: str, colour: str, is_group: bool, text: str) -> None:
        place = plain("" if is_group else " (DM)", "dim")
        gutter = Text.assemble(plain(name, f"bold {colour}"), place, plain(" › ", "dim"))
        shown = text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]}…"
        for line in shown.split("\n"):
            self._put(plain(line), gutter=gutter)
            gutter = Text(" " * gutter.cell_len)

    def _columns(self, rows: Mapping[str, str]) -> None:
        width = max(map(len, rows))
        for left, right in rows.items():
            self._put(plain(right, "dim"), gutter=plain(f"  {left:<{width}}  ", "cyan"))

    def _put(self, *parts: Text | str, gutter: Text | None = None) -> None:
        """On a terminal, wrap with a hanging indent, so that no text can begin a line of its own."""
        output, text, gutter = self._output, Text.assemble(*parts), gutter or Text()
        width = max(output.width - gutter.cell_len, 10)
        for line in text.wrap(output, width) if output.is_terminal else [text]:
            line.rstrip()
            output.say(gutter, line)
            gutter = Text(" " * gutter.cell_len)


def _chips(results: Iterable[tuple[str, str]]) -> Text:
    def chip(result: str, name: str) -> Text:
        mark, style = _MARKS[result]
        return Text.assemble((mark, style), " ", plain(name, "dim" if result == "allowed" else style))

    return Text("  ").join(chip(result, name) for result, name in results)


def _has_remark(step: Step) -> bool:
    return bool(step.detail) and step.result in ("allowed", "changed") and not step.detail.startswith("role ")
