"""One name has one meaning."""

import re
from collections import Counter

from support.drive import ROOT


def test_no_two_classes_share_a_name():
    files = [ROOT / "agent.py", ROOT / "tools.py", *(ROOT / "agent_extras").rglob("*.py")]
    names = Counter(name for file in files for name in re.findall(r"(?m)^class (\w+)", file.read_text("utf-8")))
    assert [name for name, count in names.items() if count > 1] == []
