"""What holds for every README and docs page."""

from urllib.parse import unquote, urlsplit

import pytest
from config_examples import TUTORIALS, check, configs
from manual import PAGES, ROOT, anchors, links, save_files


@pytest.mark.parametrize(
    ("page", "text"),
    [pytest.param(p, text, id=f"{p}-{n}") for p in PAGES if p not in TUTORIALS for n, text in configs(p)],
)
def test_a_configuration_passes_check(page, text, tmp_path, monkeypatch, own_imports):
    save_files(page, tmp_path)
    check(page, text, tmp_path, monkeypatch)


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in links(page):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = ((ROOT / page).parent / unquote(parts.path)).resolve() if parts.path else ROOT / page
        is_there = target.exists() and target.is_relative_to(ROOT)
        if not is_there or (
            parts.fragment and target.suffix == ".md" and unquote(parts.fragment) not in anchors(target)
        ):
            broken.append(link)
    assert broken == []
