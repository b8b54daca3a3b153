"""Turns with the prompt that the router would give them."""

from html import escape

from channel_sdk.testing import FakeTurn, make_message


def line(sender_id, text, name=None, **fields):
    return make_message(text, sender_id=sender_id, sender_name=name, is_group=True, **fields)


def quoted_element(quote):
    if quote.omitted:
        return f'<quoted omitted="{quote.omitted}"></quoted>'
    name = quote.sender_name or quote.sender_id
    sender = f' sender="{escape(name)}"' if name else ""
    return f"<quoted{sender}>{escape(quote.content, quote=False)}</quoted>"


def group_prompt(*messages):
    elements = [
        f'<message sender="{escape(m.sender_name or m.sender_id)}" channel="fake" channel_id="{m.channel_id}"'
        f' chat="chat" time="{m.time:%Y-%m-%dT%H:%M:%SZ}">{"".join(map(quoted_element, m.quotes))}'
        f"{escape(m.content, quote=False)}</message>"
        for m in messages
    ]
    return "\n".join(["<channel_messages>", *elements, "</channel_messages>"])


def group_turn(*messages, **fields):
    return FakeTurn(group_prompt(*messages), messages[-1], messages[:-1], **fields)
