import os
from pathlib import Path

from support.drive import make_repository, sh
from support.systems import posix_only

from agent import system_instruction
from agent_extras.instructions.overview import overview


def test_the_model_is_shown_the_top_entries_and_the_uncommitted_work(work):
    Path("app/src").mkdir(parents=True)
    for name in ("top.txt", "app/src/a.py", "app/b.py", "app/.hidden"):
        Path(name).write_text("old")
    make_repository()
    for name in ("top.txt", "app/src/a.py", "app/my notes"):
        Path(name).write_text("changed")

    told = system_instruction(work / "app")
    assert 'Top of the workspace: b.py "my notes" src/ .hidden\n' in told
    assert 'not yours to revert unasked: src/a.py "my notes"\n' in told


def test_the_view_is_bounded(work):
    for number in range(1000):
        Path(f"file-{number:04}").touch()
    [line] = overview(work)
    assert line.endswith("file-0039 (and 960 more)")


@posix_only
def test_it_runs_nothing_that_the_repository_names(work):
    sh("echo old > a; echo 'a filter=mine' > .gitattributes")
    make_repository()
    sh("git config filter.mine.clean 'touch sprung; cat'; echo new > a")
    overview(work)
    assert not os.path.exists("sprung")
