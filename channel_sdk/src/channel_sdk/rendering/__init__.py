"""Turning an agent's Markdown into a platform's dialect. Parsing needs the `rendering` extra.

The input is CommonMark with tables and strikethrough, adjusted for chat:

- A single newline is a line break. Raw HTML is text, and so are its five escapes, such as `&amp;`.
- A bare address is taken whole, whatever markers it contains. It ends at Chinese or Japanese punctuation.
- Beside Chinese, Japanese or Korean, a style may begin or end with punctuation.
- A list keeps its numbers. Only one that says `1.` for every item counts up.
- A formula of up to 200 lines, between `$$` or LaTeX's display brackets, becomes a code block.
- Only http, https and mailto addresses become links, and an image becomes a link. The address is written
  after its label if it has another scheme, if its markup does not fit the limit, or if the label has `://`.
- Reference links and their definitions are shown as written, so that `[Note]: important` is not lost.
- A code block or table in a list or a quote moves to the margin. Nested quotes become one quote. A link's
  label has no styles of its own. Lists are lines with bullets.

Code and addresses are not altered, with these exceptions:

- Discord, Slack and WhatsApp have no longer fence, so three backticks in a code block get a zero-width space.
- Inline code with a backtick in it (two in a row, on Discord) goes as text on those three.
- Characters that a link's address cannot contain, such as a space or a quotation mark, are percent-encoded.

In a dialect that writes styles with markers, code or an address that contains a style's marker goes without
that style. Where a client would count a list's items differently, the numbers are escaped. Clients may still
draw `:)` or `:smile:` as an emoji.
"""

from channel_sdk.rendering._dialect import Dialect
from channel_sdk.rendering._html import MatrixHtml, TelegramHtml
from channel_sdk.rendering._markdown import DiscordMarkdown, Markdown, TeamsMarkdown
from channel_sdk.rendering._mattermost import MattermostMarkdown
from channel_sdk.rendering._plain import PlainText
from channel_sdk.rendering._unescaped import SlackMrkdwn, WhatsAppMarkup

__all__ = [
    "Dialect",
    "DiscordMarkdown",
    "Markdown",
    "MatrixHtml",
    "MattermostMarkdown",
    "PlainText",
    "SlackMrkdwn",
    "TeamsMarkdown",
    "TelegramHtml",
    "WhatsAppMarkup",
]
