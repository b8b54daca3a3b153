"""What the fake holds blocks to, and how it reads them. Slack's description says nothing of their fields."""

import re


def are_valid(blocks):
    return len(blocks) <= 50 and all(map(_is_valid, blocks))


def _is_valid(block):
    match block:
        case {"type": "section", "text": {"type": "mrkdwn", "text": str(text)}}:
            return block.keys() <= {"type", "block_id", "text", "expand"} and 1 <= len(text) <= 3000
        case {"type": "actions", "elements": list(buttons)}:
            ids = {button.get("action_id") for button in buttons}
            return 1 <= len(buttons) == len(ids) <= 25 and all(map(_is_button, buttons))
    return False


def _is_button(button):
    match button:
        case {"type": "button", "text": {"type": "plain_text", "text": str(label)}, "value": str(value)}:
            return 1 <= len(label) <= 75 and 1 <= len(value) <= 2000 and len(button["action_id"]) <= 255
    return False


def buttons_of(message):
    rows = [block for block in message.get("blocks", ()) if block["type"] == "actions"]
    return [button | {"block_id": row.get("block_id")} for row in rows for button in row["elements"]]


def _sections(message):
    return [block for block in message.get("blocks", ()) if block["type"] == "section"]


def shown_text(message):
    """Blocks take the text's place, and a section that does not expand may be folded."""
    if not message.get("blocks"):
        return message["text"]
    return "\n".join(s["text"]["text"][: None if s.get("expand") else 300] for s in _sections(message))


def pings_in_blocks(message):
    found = []
    for words in (section["text"] for section in _sections(message)):
        found += re.findall(r"<[@!][^>]*>" if words.get("verbatim") else r"<[@!][^>]*>|@\w+", words["text"])
    return found
