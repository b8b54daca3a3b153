"""Text that is sent in several posts, each of which the router reads alone. No I/O."""

from collections.abc import Sequence
from os.path import commonprefix

from channel_sdk.tags import visible_reply, visible_so_far

_END = "\n\nend"


class LateBuffer:
    """Keeps what it has given out for as long as a block is open in it, to read the rest in that light."""

    def __init__(self, tags: Sequence[str], reply: str) -> None:
        """`reply` is the text of the turn before, which can leave a block open too."""
        self._tags = tags
        self._given = "" if visible_reply(reply + _END, tags).endswith(_END.strip()) else reply
        self._shown = visible_reply(self._given, tags)
        self.new = ""

    @property
    def size(self) -> int:
        return len(self._given) + len(self.new)

    @property
    def is_settled(self) -> bool:
        """Whether it ends outside every hidden block and code block, and not in the middle of a tag."""
        text, tags = self._given + self.new, self._tags
        if _is_open(text, tags) or _is_in_code(text, tags):
            return False
        return visible_so_far(text, tags).strip() == visible_reply(text, tags)

    def end_paragraph(self) -> None:
        if self.size and not self.new.endswith("\n\n"):
            self.new += "\n\n"

    def take(self) -> str:
        """Return the next post."""
        text, is_settled = self._given + self.new, self.is_settled
        if is_settled and not self._given:
            self.new = ""
            return text  # As it is, since the rules for tags must not be applied twice.
        # In a whole reply, a model's marker that is never closed is text. Here its closer may yet come.
        is_reasoning = "think" in self._tags and _is_open(text, ["think"])
        shown = (visible_so_far if is_reasoning else visible_reply)(text, self._tags, sent=self._given)
        post = shown[len(commonprefix([self._shown, shown])) :]  # noqa: RUF071 (these are not paths)
        self._given, self._shown, self.new = ("", "", "") if is_settled else (text, shown, "")
        return post


def _is_open(text: str, tags: Sequence[str]) -> bool:
    return not visible_so_far(text + _END, tags).endswith(_END.strip())


def _is_in_code(text: str, tags: Sequence[str]) -> bool:
    """Read alone, the fence that ends a code block would begin one, and only code shows an open tag."""
    return visible_reply(f"{text}\n<probe>", [*tags, "probe"]).endswith("<probe>")
