"""The tokens of one prompt. Agents differ in what their input and output include."""

from acp import schema

#: Its thoughts are in neither its output nor its total, so the figures alone do not show that.
_GEMINI = "gemini-cli"


def tokens_of(usage: schema.Usage, agent_name: str | None) -> tuple[int, int]:
    """Return the input with what was cached, and the output with the thoughts. Each counts once."""
    input_tokens, output_tokens = usage.input_tokens, usage.output_tokens
    cached = (usage.cached_read_tokens or 0) + (usage.cached_write_tokens or 0)
    thoughts = usage.thought_tokens or 0
    # What the total has beyond input and output was counted apart from them.
    apart = usage.total_tokens - input_tokens - output_tokens
    if apart in (cached, cached + thoughts) or cached > input_tokens:
        input_tokens, apart = input_tokens + cached, apart - cached
    if thoughts <= apart or thoughts > output_tokens or agent_name == _GEMINI:
        output_tokens += thoughts
    return input_tokens, output_tokens
