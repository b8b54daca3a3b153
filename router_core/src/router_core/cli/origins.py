"""Where our distributions come from, as URLs. On an index their names may be a stranger's."""

import json
import re
import tomllib
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from channel_sdk import UsageError

SDK = "channel-sdk"
ROUTER = "channel-router"
SDK_FOLDER = "channel_sdk"


def recorded_origin(distribution: str) -> str | None:
    """Return the URL that the installer wrote into direct_url.json, unless that is a path which is gone."""
    try:
        record = json.loads(metadata.distribution(distribution).read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    url: str | None = record.get("url")
    if url is None or (url.startswith("file:") and not Path(url2pathname(urlsplit(url).path)).exists()):
        return None
    if vcs := record.get("vcs_info"):
        # The revision that was asked for, not its commit: installers refuse two spellings of one source.
        revision = vcs.get("requested_revision")
        url = f"{vcs['vcs']}+{url}@{revision}" if revision else f"{vcs['vcs']}+{url}"
    return f"{url}#subdirectory={record['subdirectory']}" if record.get("subdirectory") else url


def router_requirements() -> list[str]:
    """Return `NAME @ URL` for each sibling that the router needs, then for it; nothing if one has none."""
    if recorded_origin(ROUTER) is None:
        return []
    needed = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires(ROUTER) or () if ";" not in line]
    origins = {name: recorded_origin(name) for name in (SDK, *needed, ROUTER)}
    return [f"{name} @ {url}" for name, url in origins.items()] if all(origins.values()) else []


def given_origin(text: str) -> str:
    """Turn the value of `--sdk` into the SDK's URL."""
    if text.startswith("file:"):
        text = url2pathname(urlsplit(text).path)
    elif "://" in text:
        return _remote_origin(text)
    path = Path(text).expanduser().resolve()
    if path.is_file() and path.match("channel_sdk-*.whl"):
        return path.as_uri()
    for folder in (path, path / SDK_FOLDER):
        if _project_name(folder) == SDK:
            return folder.as_uri()
    raise UsageError(f"--sdk {text!r} is not a clone, its {SDK_FOLDER} folder or a wheel of {SDK}")


def _remote_origin(text: str) -> str:
    if not re.fullmatch(r"[a-z+]+://[!-~]+", text):
        raise UsageError("--sdk is not a well-formed URL: percent-encode any space or unusual character")
    if re.match(r"[^/]+//[^/@]*:[^/]*@", text):
        raise UsageError("--sdk holds a password, which would be written into the package: leave it out")
    if text.partition("#")[0].endswith(".whl"):
        return text
    url = text if text.startswith("git+") else f"git+{text}"
    return url if "subdirectory=" in url else f"{url.partition('#')[0]}#subdirectory={SDK_FOLDER}"


def _project_name(folder: Path) -> object:
    try:
        return tomllib.loads((folder / "pyproject.toml").read_text("utf-8")).get("project", {}).get("name")
    except (OSError, ValueError):
        return None
