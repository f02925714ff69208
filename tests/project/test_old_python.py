"""A stock Mac has Python 3.9. What it is given first must parse there, and must say which Python is needed."""

import ast
import runpy
import sys

import pytest
from support.drive import ROOT


@pytest.mark.parametrize("name", ["agent.py", "setup.py"])
def test_an_old_python_is_told_which_one_to_get(name, monkeypatch):
    ast.parse((ROOT / name).read_bytes(), feature_version=(3, 8))
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"Python 3\.11.*python\.org"):
        patch.setattr(sys, "version_info", (3, 10, 0))
        runpy.run_path(str(ROOT / name))
