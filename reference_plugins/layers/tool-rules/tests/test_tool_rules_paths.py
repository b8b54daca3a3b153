"""`under`, on a real file system."""

import errno
import random
from pathlib import Path

import pytest
from tool_rules_rig import fit

LINKS = {
    "docs/out": "../other",
    "docs/near": "sub",
    "docs/deep": "sub/deeper",
    "docs/dangles-out": "../other/new",
    "docs/dangles-in": "sub/new",
    "docs/loop": "loop",
    "other/back": "../docs/file",
    "other/sub": "../docs/sub",
    "other/dangles": "../docs/new",
    "alias": "docs",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root").resolve()
    for folder in ("docs/sub/deeper", "docs-old", "other"):
        (root / folder).mkdir(parents=True)
    (root / "docs/file").touch()
    for link, target in LINKS.items():
        (root / link).symlink_to(target)
    (root / "docs/absolute").symlink_to(root / "other")
    return root


PATHS = {
    "yes": "docs docs/ docs/file docs/new/new docs/./sub//a other/../docs/a docs/near/a docs/dangles-in",
    "no": ". docs-old/a docs/.. docs/../other/a docs/new/../../other other/a",
    "doubt": (
        "docs/out docs/out/a docs/absolute/a docs/dangles-out docs/new/../out/a "  # links that lead out
        "other/back other/sub/a other/dangles "  # and in
        "docs/out/back "  # its target is inside, but deleting it reaches the link
        "docs/out/../a other/sub/../a docs/deep/../../a docs/deep/../out/a "  # the two readings of `..`
        "docs/loop docs/loop/a docs/loop/../a DOCS/a docs/..\\a"
    ),
}


@pytest.mark.parametrize("folder", ["docs", "docs/", "./docs//", "alias"])
@pytest.mark.parametrize("expected", PATHS)
def test_a_path_is_judged_by_every_reading(root, folder, expected):
    found = {path: fit({"under": f"{root}/{folder}"}, f"{root}/{path}") for path in PATHS[expected].split()}
    assert found == dict.fromkeys(found, expected)


def test_a_folder_that_is_a_link_has_two_names(root):
    assert fit({"under": f"{root}/alias"}, f"{root}/alias/a") == "yes"
    assert fit({"under": f"{root}/docs"}, f"{root}/alias/a") == "doubt"


def test_what_is_not_one_plain_absolute_path_is_in_doubt(root, monkeypatch):
    monkeypatch.chdir(root)
    inside, outside = f"{root}/docs/a", f"{root}/other/a"
    odd = ["\0", "\n", " ", "\ud800", "a" * 300, "/a" * 3000]
    values = ["", "docs/a", "other", "~/a", f"file://{inside}", f" {outside}", [inside], [outside], 1, None]
    for value in values + [path + end for path in (inside, outside) for end in odd]:
        assert fit({"under": f"{root}/docs"}, value) == "doubt", value


def test_other_spellings(root):
    assert fit({"under": f"{root}/docs"}, f"/{root}/docs/a") == "yes"
    assert fit({"under": f"/{root}/docs"}, f"/../..{root}/docs/a b") == "yes"
    assert fit({"under": "/"}, f"{root}/docs/out/a") == "yes"
    assert fit({"under": f"{root}/caf\u00e9"}, f"{root}/cafe\u0301/a") == "doubt"


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs /proc")
def test_a_link_that_differs_between_processes_is_in_doubt(root, monkeypatch):
    monkeypatch.chdir(root / "other")
    assert fit({"under": f"{root}/docs"}, "/proc/self/cwd/a") == "doubt"


def test_a_part_that_cannot_be_searched_is_in_doubt(root, monkeypatch):
    def refuse(path):  # file modes would not stop tests that run as root
        raise OSError(errno.EACCES if path.name == "closed" else errno.EINVAL, "")

    monkeypatch.setattr(Path, "readlink", refuse)
    assert fit({"under": f"{root}/docs"}, f"{root}/other/a") == "no"
    assert fit({"under": f"{root}/docs"}, f"{root}/other/closed/a") == "doubt"


def test_no_spelling_disagrees_with_the_kernel(root):
    chance, seen = random.Random(1), set()
    words = ["..", "..", ".", "", "docs", "other", "alias", "sub", "out", "near", "deep", "back", "file"]
    for _ in range(6000):
        path = "/".join([str(root), *chance.choices(words, k=chance.randint(1, 5))])
        if Path(path).exists():
            is_inside = Path(path).resolve().is_relative_to(root / "docs")
            seen.add((is_inside, fit({"under": f"{root}/docs"}, path)))
    assert seen == {(True, "yes"), (True, "doubt"), (False, "doubt"), (False, "no")}
