"""The released commit's files, out of git's history."""

import io
import os
import shutil
import subprocess
import tarfile

import pytest
from breaks import BREAKS
from manual import ROOT, pages

COMMIT = "2e60af4"


def extract(folder):
    """Write them into the folder, with the upgrade step of each break carried out."""
    command = ["git", "archive", COMMIT]
    done = (
        subprocess.run(command, cwd=ROOT, capture_output=True, check=False) if shutil.which("git") else None
    )
    if done is None or done.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs git, and a clone that has {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Python 3.11.4 and later
        archive.extractall(folder)
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    for each in BREAKS:
        upgrade(folder, each, changelog)
    return folder


def upgrade(folder, change, changelog):
    assert change.step in " ".join(changelog.split()), f"CHANGELOG.md lacks the step {change.step!r}"
    for page, old, new in change.edits:
        text = (folder / page).read_text("utf-8")
        assert old in text, f"the released {page} lacks {old!r}"
        (folder / page).write_text(text.replace(old, new), "utf-8")


def user_pages(folder):
    return [page for page in pages(folder) if page != "CONTRIBUTING.md"]


def accepted_names():
    return {name for each in BREAKS for name in each.names}
