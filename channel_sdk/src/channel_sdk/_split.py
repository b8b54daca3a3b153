"""Breaking text into pieces that fit a platform's limit."""

from channel_sdk._markup import LengthUnit


def text_length(text: str, unit: LengthUnit = "codepoints") -> int:
    """Return the length of `text` as a platform that counts in `unit` sees it."""
    if unit == "codepoints" or text.isascii():
        return len(text)
    if unit == "utf8":
        return len(text.encode("utf-8", "surrogatepass"))
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def split_message(text: str, max_length: int, unit: LengthUnit = "codepoints") -> list[str]:
    """Break `text` at the last newline that fits, else at the last space, else at the limit."""
    pieces = []
    while text:
        end = min(len(text), max_length)
        while end > 1 and text_length(text[:end], unit) > max_length:
            end -= 1
        resume = end
        if end < len(text):
            for separator in "\n ":
                if (found := text.rfind(separator, 1, end + 1)) > 0:
                    end, resume = found, found + 1
                    break
        if text[:end].strip():
            pieces.append(text[:end])
        text = text[resume:]
    return pieces
