"""Where our distributions come from, as URLs. On an index their names may be a stranger's."""

import json
import os
import re
import tomllib
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from channel_sdk import UsageError

SDK = "channel-sdk"
CORE = "router-core"
ROUTER = "channel-router"
SDK_FOLDER = "channel_sdk"


def recorded_origin(distribution: str) -> str | None:
    """Return the URL that the installer wrote into direct_url.json, unless that is a path which is gone."""
    try:
        record = json.loads(metadata.distribution(distribution).read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    url: str | None = record.get("url")
    if url is None or (url.startswith("file:") and not _local_path(url).exists()):
        return None
    if vcs := record.get("vcs_info"):
        # The revision that was asked for, not its commit: installers refuse two spellings of one source.
        revision = vcs.get("requested_revision")
        url = f"{vcs['vcs']}+{url}@{revision}" if revision else f"{vcs['vcs']}+{url}"
    return f"{url}#subdirectory={record['subdirectory']}" if record.get("subdirectory") else url


def router_for_pip(sdk: str) -> dict[str, str]:
    """Return the URL of the router and of each part that it needs, by name; nothing unless all have one."""
    if sdk.startswith("git+"):
        return {}  # the router names its parts by commit, and pip refuses two spellings of one source
    try:
        lines = metadata.requires(ROUTER) or ()
    except metadata.PackageNotFoundError:
        return {}
    required = [re.split(r"[^\w.-]", line)[0] for line in lines if ";" not in line]
    names = [ROUTER, *(name for name in required if name == CORE or name.startswith(f"{ROUTER}-"))]
    is_recorded = sdk == recorded_origin(SDK)
    origins = {name: recorded_origin(name) if is_recorded else _wheel_beside(sdk, name) for name in names}
    return {name: str(url) for name, url in origins.items()} if all(origins.values()) else {}


def router_for_uv(sdk: str) -> dict[str, str]:
    """In a clone or a git URL, uv finds the router's parts itself. Wheels must each be named."""
    root, _, subdirectory = sdk.partition("#subdirectory=")
    if root.startswith("git+") and subdirectory == SDK_FOLDER:
        return {ROUTER: root}
    if sdk.startswith("file:") and _project_name(clone := _local_path(sdk) / "..") == ROUTER:
        return {ROUTER: clone.resolve().as_uri()}
    return router_for_pip(sdk)


def uv_source(url: str) -> dict[str, str | bool]:
    """Return a URL in the form of `[tool.uv.sources]`."""
    location, _, subdirectory = url.partition("#subdirectory=")
    within = {"subdirectory": subdirectory} if subdirectory else {}
    if location.startswith("git+"):
        repository = location.removeprefix("git+")
        _, at, revision = urlsplit(repository).path.rpartition("@")  # an @ before the host follows a user
        if at:
            return {"git": repository.removesuffix(f"@{revision}"), "rev": revision, **within}
        return {"git": repository, **within}
    if location.startswith("file:") and not subdirectory:
        path = _local_path(location)
        # A clone's workspace asks for its members as editable, and uv refuses two forms of one source.
        return {"path": str(path), "editable": True} if path.is_dir() else {"path": str(path)}
    return {"url": location, **within}


def given_origin(text: str) -> str:
    """Turn the value of `--sdk` into the SDK's URL."""
    if text.startswith("file:"):
        path = _local_path(text).resolve()
    elif "://" in text:
        return _remote_origin(text)
    else:
        path = Path(os.path.expanduser(text)).resolve()  # noqa: PTH111 (pathlib's raises for an unknown user)
    if path.is_file() and path.match("channel_sdk-*.whl"):
        return path.as_uri()
    for folder in (path, path / SDK_FOLDER):
        if _project_name(folder) == SDK:
            return folder.as_uri()
    raise UsageError(
        f"--sdk {text!r} is not a clone, its {SDK_FOLDER} folder, a wheel of {SDK}, "
        "or a git URL such as https://HOST/PATH or ssh://git@HOST/PATH"
    )


def _remote_origin(text: str) -> str:
    if not re.fullmatch(r"[a-z+]+://[!-~]+", text):
        raise UsageError("--sdk is not a well-formed URL: percent-encode any space or unusual character")
    # Over HTTP, a token often stands in the user's place.
    if re.match(r"(git\+)?https?://[^/]*@|[^/]+//[^/@]*:[^/]*@", text):
        raise UsageError("--sdk holds credentials, which would be written into the package: leave them out")
    if text.partition("#")[0].endswith(".whl"):
        return text
    url = text if text.startswith("git+") else f"git+{text}"
    return url if "subdirectory=" in url else f"{url.partition('#')[0]}#subdirectory={SDK_FOLDER}"


def _wheel_beside(sdk: str, distribution: str) -> str | None:
    """Find a wheel of the same version as the SDK's, in its folder."""
    if not (sdk.startswith("file:") and sdk.endswith(".whl")):
        return None
    sdk_wheel = _local_path(sdk)
    wheel = sdk_wheel.with_name(sdk_wheel.name.replace("channel_sdk", distribution.replace("-", "_"), 1))
    return wheel.as_uri() if wheel.is_file() else None


def _local_path(url: str) -> Path:
    return Path(url2pathname(urlsplit(url).path))


def _project_name(folder: Path) -> object:
    try:
        return tomllib.loads((folder / "pyproject.toml").read_text("utf-8")).get("project", {}).get("name")
    except (OSError, ValueError):
        return None
