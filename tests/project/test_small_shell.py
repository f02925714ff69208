"""The shell that stands in for bash on Windows does what bash does, or says that it cannot."""

import os
import subprocess
from pathlib import Path

import pytest
from support.drive import tree
from support.small_shell_start import small_shell_argv
from support.systems import linux_only


def outcome(argv, folder):
    os.mkdir(folder)
    done = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    return done.returncode, done.stdout, tree(folder)


@pytest.mark.parametrize(
    "command",
    [
        "mkdir -p a/b; touch a/{1..3}.o a/x.{c,h}; rm a/*.o; mv a/x.c a/b; cp -r a z; ls z; rm -r a",
        "echo wai''ting \"a  $HOME\" '$HOME' > f; echo more >> f; cat f | tee g | tail -1 # a remark",
        "false && echo no || echo yes; cat missing 2>/dev/null; echo $?; exit 3",
        "for n in 1 2; do printf 'a\\n' > f$n; done; until [ -e go ]; do touch go; done; sed -i 's/$/ b/' f*",
        "seq 20 | head -n 3; truncate -s 2K big; seq 5 > f; grep -q 7 f",
    ],
)
@linux_only
def test_it_agrees_with_bash(command):
    assert outcome(small_shell_argv(command), "ours") == outcome(["bash", "-c", command], "theirs")


@pytest.mark.parametrize("command", ["sleep 1 &", "echo $(pwd)", "chmod 600 f", "ls -l", "echo `pwd`", "cat <<END"])
def test_it_notes_what_it_cannot_do(command, monkeypatch):
    monkeypatch.setenv("NEEDS_POSIX", os.path.abspath("note"))
    subprocess.run(small_shell_argv(command))
    assert Path("note").read_text().startswith("needs bash")
    os.remove("note")
