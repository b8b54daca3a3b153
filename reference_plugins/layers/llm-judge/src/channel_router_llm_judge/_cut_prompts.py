"""Whether the judge read its whole prompt. Ollama cuts the front off a long one, and answers 200.

No estimate can tell, since the sender chooses how many tokens a character takes. But Ollama cuts every
prompt to one length, so a prompt was whole if a slightly longer one gets another count.
"""

from collections.abc import Mapping, Sequence

from channel_sdk import Json, PermanentError
from channel_sdk.completions import least_tokens, read_usage

MORE_CONTEXT = "give the model a larger context (in Ollama, OLLAMA_CONTEXT_LENGTH)"
#: At least 16 tokens in any tokenizer.
PADDING = " ".join(map(str, range(16)))
#: Tokens by which two prompts may differ that were cut at a boundary in the text.
TOLERANCE = 4
#: A lower count is a placeholder, or leaves out what was cached.
MIN_REAL_TOKENS = 64
#: A context of 1,024 tokens holds any text of fewer bytes, and a prompt that is cut keeps half of it.
MIN_CUT_BYTES, MIN_CUT_TOKENS = 500, 500


def may_be_cut(messages: Sequence[Mapping[str, str]], answer: Json) -> bool:
    texts, count = [message["content"] for message in messages], read_usage(answer).input_tokens
    is_long = count >= MIN_CUT_TOKENS and len(texts[-1].encode()) >= MIN_CUT_BYTES
    return is_long or MIN_REAL_TOKENS <= count < sum(map(least_tokens, texts))


def check_whole(text: str, answer: Json, answer_with_padding: Json) -> None:
    count, padded = read_usage(answer).input_tokens, read_usage(answer_with_padding).input_tokens
    # A lower count is no fault: then only the padded prompt was cut, or most of it was cached.
    # A higher one rules out a cache, so if the first is too low for the text, the cuts vary in length.
    is_far_too_low = MIN_CUT_TOKENS <= count < min(padded, least_tokens(text))
    if not padded or abs(padded - count) <= TOLERANCE or is_far_too_low:
        raise PermanentError(f"the judge's endpoint cut the prompt to {count:,} tokens: {MORE_CONTEXT}")
