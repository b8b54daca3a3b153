"""Removing what an agent wrote for itself: internal tags, a model's reasoning, and `NO_REPLY`.

These are the router's own functions, for an agent that needs to know what the chat sees. Pass
`turn.internal_tags` as `tags`. Return the model's own text from `respond`: the router strips it.
"""

from channel_sdk.tags._markers import DEFAULT_TAGS
from channel_sdk.tags._stripping import (
    is_only_reasoning,
    strip_internal_tags,
    visible_reply,
    visible_so_far,
)

__all__ = ["DEFAULT_TAGS", "is_only_reasoning", "strip_internal_tags", "visible_reply", "visible_so_far"]
