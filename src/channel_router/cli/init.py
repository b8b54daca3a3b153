"""`init`: a first configuration, which runs as it stands."""

import os
import shlex
from importlib import resources
from pathlib import Path

from channel_router.cli.terminal import harmless
from channel_sdk import UsageError


def init(config: Path = Path("router.toml"), /) -> None:
    """Write a commented configuration, with a closed allow-list.

    Parameters
    ----------
    config
        The file to write. One that exists is left alone.
    """
    text = (resources.files("channel_router.cli") / "starter.toml").read_text("utf-8")
    try:
        # Only for its owner, since a token may be pasted into it.
        with open(
            config, "x", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)
        ) as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{config} exists already: name another file, or move it away") from None
    except OSError as error:
        raise UsageError(f"{config} cannot be written: {error.strerror}") from None
    name = harmless(shlex.quote(str(config)))
    print(f"Wrote {name}. It runs as it is, in this terminal, and its comments say what to change.\n")
    print(f"  channel-router check {name}\n  channel-router run {name}")
