"""The demo's input line. Only a terminal needs it, and its library is slow to import."""

from collections.abc import AsyncIterator, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.shortcuts import CompleteStyle

from channel_router.cli.demo import script
from channel_router.cli.demo.room import chat_of
from channel_router.cli.demo.session import COMMANDS, Session


async def typed_lines(session: Session) -> AsyncIterator[str]:
    # The typed line is erased, and comes back as part of the room's transcript.
    keyboard = PromptSession[str](
        completer=_Completions(session),
        complete_while_typing=False,
        erase_when_done=True,
        reserve_space_for_menu=0,
        complete_style=CompleteStyle.READLINE_LIKE,
    )
    while True:
        place = script.GROUP if session.is_group else "DM"
        label: StyleAndTextTuples = [("", "\n"), ("bold", session.person), ("dim", f" in {place} › ")]
        try:
            yield await keyboard.prompt_async(label, placeholder=[("dim italic", _hint(session))])
        except (EOFError, KeyboardInterrupt):
            return


def _hint(session: Session) -> str:
    if session.tour:
        step = len(script.TOUR) - len(session.tour) + 1
        return f"type, or press Enter for the tour ({step}/{len(script.TOUR)})"
    if code := session.room.codes.get(chat_of(session.person, session.is_group)):
        return f"yes {code} or no {code}"
    return "Tab completes; Ctrl-D leaves"


class _Completions(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        room, word = self._session.room, document.get_word_before_cursor(WORD=True)
        before = document.text_before_cursor.removesuffix(word).split()
        if not before:
            commands = [command.split()[0] for command in COMMANDS if command.startswith("/")]
            choices = [*commands, *(f"{person}: " for person in room.people), f"@{script.BOT} "]
        elif before[-1].lower() in ("yes", "no"):
            choices = list(room.codes.values())
        else:
            choices = [*room.people, f"@{script.BOT} "]
        for choice in choices:
            if choice.lower().startswith(word.lower()):
                yield Completion(choice, -len(word))
