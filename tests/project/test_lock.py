"""uv.lock is the same on every machine."""

import re

from manual import ROOT


def test_it_names_no_absolute_path_and_no_host_but_pypis():
    lock = (ROOT / "uv.lock").read_text("utf-8")
    assert re.findall(r'"(?:/|file:)[^"]*"', lock) == []
    assert set(re.findall(r'://([^/"]+)', lock)) == {"pypi.org", "files.pythonhosted.org"}
