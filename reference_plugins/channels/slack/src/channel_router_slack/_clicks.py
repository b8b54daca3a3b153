"""A question's blocks, and reading a click on one of its buttons."""

from collections.abc import Sequence
from datetime import UTC, datetime

from channel_router_slack._inbound import Bot, is_own
from channel_sdk import Choice, InboundMessage, Json

_BLOCK_ID = "choices"


def question_blocks(text: str, choices: Sequence[Choice] = ()) -> list[Json]:
    """Beside blocks, a message's own text shows only in notifications."""
    # By default Slack would turn bare names into mentions, and fold a long text away behind "see more".
    words = {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}, "expand": True}
    buttons = [
        {
            "type": "button",
            "action_id": str(number),
            "text": {"type": "plain_text", "text": choice.label, "emoji": False},
            "value": choice.text,
        }
        for number, choice in enumerate(choices)
    ]
    return [words, {"type": "actions", "block_id": _BLOCK_ID, "elements": buttons}] if buttons else [words]


def read_click(payload: Json, bot: Bot) -> InboundMessage | None:
    """Return None unless it is on a button that the bot's own message has. It has no names yet."""
    if payload["type"] != "block_actions" or payload["container"]["type"] != "message":
        return None
    message, [action] = payload.get("message"), payload["actions"]
    if not (message and is_own(message, bot)):
        return None
    rows = [block["elements"] for block in message.get("blocks", ()) if block.get("block_id") == _BLOCK_ID]
    if action.get("value") not in [button["value"] for row in rows for button in row]:
        return None
    chat_id, user = payload["channel"]["id"], payload["user"]
    thread_id = message.get("thread_ts")
    return InboundMessage(
        id=f"click:{user['id']}:{action['action_ts']}",
        chat_id=chat_id,
        thread_id=None if thread_id == message["ts"] else thread_id,
        sender_id=user["id"],
        content=action["value"],
        timestamp=datetime.fromtimestamp(float(action["action_ts"]), UTC),
        # A click does not give the chat's type.
        is_group=not chat_id.startswith("D"),
        mentions_bot=True,
        # An app that is installed in a whole organisation is told no team.
        metadata={"workspace_id": payload["team"]["id"] if payload.get("team") else user["team_id"]},
    )
