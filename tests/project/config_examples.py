"""The configurations that the manual shows, and a check of each."""

import re
import tomllib

import tomli_w
from manual import blocks

from router_core import Router

#: These configure the plugin that their reader writes. tests/authoring writes it, and runs them.
TUTORIALS = ("docs/write-a-channel.md", "docs/replace-a-layer.md")
#: Variables whose form is checked. Any other gets a value that could be a Telegram token.
VARIABLES = {
    "SLACK_BOT_TOKEN": "xoxb-1",
    "SLACK_APP_TOKEN": "xapp-1",
    "DATABASE_URL": "postgresql://router@db.example.org/router",
}
ANY_SECRET = "123456:abcdef"


def configs(page):
    texts = enumerate(blocks(page, "toml"), start=1)
    return [
        (number, text)
        for number, text in texts
        if not re.search(r"^\[(project|tool|build-system)\b", text, re.M)
    ]


def completed(page, text):
    """Add what an excerpt leaves out: an agent, a channel, and the table that it continues."""
    document = tomllib.loads(text)
    earlier = {}
    for _, other in configs(page):
        if other == text:
            break
        earlier |= tomllib.loads(other).get("channels", {})
    channels = document.get("channels", {"team": {}})  # the id that the pages refer to
    for name, table in channels.items():
        channels[name] = table if "use" in table else {"use": "console"} | earlier.get(name, {}) | table
        if "oauth" in table:
            channels[name].pop("password", None)  # it takes the password's place
    return {"agents": {"main": {"use": "echo"}}} | document | {"channels": channels}


def localised(value, folder):
    """Point the paths that must exist at ones that do."""
    if not isinstance(value, dict):
        return value
    here = {"file": str(folder / "secret"), "cwd": str(folder)}
    return {key: here.get(key) or localised(inner, folder) for key, inner in value.items()}


def check(page, text, folder, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, VARIABLES.get(name, ANY_SECRET))
    (folder / "secret").write_text(ANY_SECRET)
    (folder / "router.toml").write_text(tomli_w.dumps(localised(completed(page, text), folder)), "utf-8")
    Router.from_config(folder / "router.toml").check()
