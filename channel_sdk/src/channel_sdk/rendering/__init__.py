"""Turning an agent's Markdown into a platform's dialect. Parsing needs the `rendering` extra."""

from channel_sdk.rendering._dialect import Dialect
from channel_sdk.rendering._html import MatrixHtml, TelegramHtml
from channel_sdk.rendering._markdown import DiscordMarkdown, TeamsMarkdown
from channel_sdk.rendering._mattermost import MattermostMarkdown
from channel_sdk.rendering._plain import PlainText
from channel_sdk.rendering._unescaped import SlackMrkdwn, WhatsAppMarkup

__all__ = [
    "Dialect",
    "DiscordMarkdown",
    "MatrixHtml",
    "MattermostMarkdown",
    "PlainText",
    "SlackMrkdwn",
    "TeamsMarkdown",
    "TelegramHtml",
    "WhatsAppMarkup",
]
