import os
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.drive import ROOT, make_repository
from support.systems import WINDOWS

from agent import UsageError
from agent_extras.shell import RememberedPrefixes, is_allowed, only_reads, plain_words, prefixes_to_offer
from tools import Workspace

OFFERS = {
    ".venv/bin/pytest -k one tests": [".venv/bin/pytest"],
    "pytest tests": ["pytest"],
    "timeout -k 1 60s pytest tests": ["pytest"],
    "time make test": ["make test"],
    "npm run dev &": ["npm run dev"],
    "tsc --noEmit": ["tsc"],
    "cd tests && pytest -q 2>&1 | tail -5": ["pytest"],
    "python3.12 -m pytest -x": ["python3.12 -m pytest"],
    "python manage.py test app": ["python manage.py test"],
    "python repro.py --fast": ["python repro.py"],
    "CI=1 npm test -- -u": ["CI=1 npm test"],
    "npm run build:prod": ["npm run build:prod"],
    "npx jest src": ["npx jest"],
    "uv run pytest -q": ["uv run pytest"],
    "uv pip install rich": ["uv pip install"],
    "cargo test --all": ["cargo test"],
    "gh release list": ["gh release list"],
    "terraform state list": ["terraform state list"],
    "make test": ["make test"],
    "ruff check . && ruff check tests": ["ruff check"],
    "./runtests.py queries": ["./runtests.py"],
    "bin/test -v": ["bin/test"],
    'git add -A && git commit -m "Fix it\n\nBecause." && git status': ["git add", "git commit"],
}
NO_OFFER = """python; python -c pass; python -; node -e 1; sh tidy.sh; /bin/bash -c ls; rm a; /bin/rm a; sudo pytest
env pytest; timeout 5 rm a; xargs ls; mv a b; curl example.test; X=1; X=1 rm a; uv run python; uv run --with x y
npx -y jest; npm; npm run; npm exec sh; docker run x; docker compose run x; git push; git reset --hard; git clean -f
git -c a=b commit; cat .env; sed -i s/a/b/ a; find . -delete; pytest && rm a; pytest > out; pytest $X; py*; time sh a
cd .. && pytest; pytest < .env; a && b && c && d; Python.exe; ls
aws s3 ls; gcloud compute instances list; gh release; gh release delete v1; rails db:drop; npm run db:reset
docker push x; twine upload x; terraform apply; egrep x .env; gsed -i s/a/b/ a
rails --version; rake -T; python manage.py --help; python manage.py; bin/rails -v; make -j4; ./tool.sh --help; rake"""


@pytest.fixture
def workspace():
    os.mkdir("tests")
    return Workspace()


def test_what_is_offered_is_the_verb_and_it_suffices(workspace):
    make_repository()
    for command, expected in OFFERS.items():
        offers = prefixes_to_offer(command, [], workspace)
        assert list(map(shlex.join, offers)) == expected
        assert is_allowed(command, offers, workspace) and not is_allowed(command, offers[1:], workspace)


def test_nothing_is_offered_that_would_allow_anything(workspace):
    commands = NO_OFFER.replace("\n", "; ").split("; ")
    assert [command for command in commands if prefixes_to_offer(command, [], workspace)] == []


def test_testing_three_times_and_committing_take_two_questions(workspace):
    make_repository()
    commands = ["git diff", "pytest -k one", "pytest -k two -q | tail -3", "cd tests && pytest 2>&1"]
    commands += ['git add -A && git commit -m "Fix the sum"', "git log --oneline -3"]
    granted, questions = [], 0
    for command in commands:
        if not only_reads(command, workspace) and not is_allowed(command, granted, workspace):
            questions += 1
            granted += prefixes_to_offer(command, granted, workspace)
    assert questions == 2


def test_every_part_must_be_allowed_or_only_read(workspace):
    allowed = ["npm test", "npm  'test' tests/*.js", "npm test 2>&1 | tail -5", "ls; npm test 'a;b' >/dev/null"]
    refused = ["npm test; rm x", "npm test $(rm x)", "npm tests", "npm test > x", "npm test & rm x", "npm test\nrm x"]
    refused += ["npm", "X=1 npm test", "npm test | cat .env", "cd / && npm test", "npm test < ../x", ""]
    assert [
        command for command in allowed + refused if is_allowed(command, [["npm", "test"], []], workspace)
    ] == allowed


@pytest.mark.parametrize("text", ["", "a; b", "a | b", "a > b", "a $B", "npm *", "'a"])
def test_a_prefix_is_plain_words(text):
    with pytest.raises(ValueError, match="plain first words"):
        plain_words(text)


def test_a_quoted_star_in_a_prefix_allows_no_glob(workspace):
    assert not is_allowed("npm run test*", [plain_words("npm run 'test*'")], workspace)


def test_on_windows_a_plain_command_can_be_allowed(workspace, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    prefixes = [plain_words(" npm  test "), plain_words(r".venv\Scripts\pytest")]
    allowed = ["npm test", "npm test -- 'a b' 2>&1", r'.venv\Scripts\pytest tests\a.py -k "one or two"']
    refused = ["npm test; rm x", "npm test (rm x)", "npm test $x", 'npm test "a&del x"', "npm test %X%", "npm test @x"]
    refused += ["npm test\nrm x", "npm test | rm", "npm test > x", "npm test 'a’; rm x; ‘'", "ls"]

    assert [command for command in allowed + refused if is_allowed(command, prefixes, workspace)] == allowed
    assert not only_reads("ls", workspace) and not only_reads("cd tests", workspace)
    assert prefixes_to_offer("npm.cmd run build", [], workspace) == [["npm.cmd", "run", "build"]]
    assert prefixes_to_offer("Remove-Item a", [], workspace) == []


def test_prefixes_are_remembered_for_one_workspace_and_outside_it(work, home):
    RememberedPrefixes(work).add(["npm", "test"])
    RememberedPrefixes(work).add(["npm", "test"])
    later = RememberedPrefixes(work)
    assert later.list() == [["npm", "test"]] and RememberedPrefixes(home).list() == []
    assert os.listdir() == []
    assert WINDOWS or later.file.stat().st_mode & 0o077 == 0

    assert not later.remove(["npm"]) and later.remove(["npm", "test"])
    assert RememberedPrefixes(work).list() == []


def test_sessions_that_remember_at_once_lose_nothing(work):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: RememberedPrefixes(work).add([name]), "abcdefgh"))
    assert len(RememberedPrefixes(work).list()) == 8


def test_version_1_opens(work):
    remembered = RememberedPrefixes(work)
    remembered.file.parent.mkdir(parents=True)
    shutil.copy(ROOT / "tests/stored/allowed-1.json", remembered.file)
    assert remembered.list() == [[".venv/bin/pytest"], ["npm", "test"], ["tools/résumé check"]]


@pytest.mark.parametrize("text", ["{", "[]", '{"version": 1, "prefixes": [[]]}', '{"version": 2}'])
def test_a_file_that_cannot_be_understood_is_named_and_left_as_it_is(work, text):
    remembered = RememberedPrefixes(work)
    remembered.file.parent.mkdir(parents=True)
    remembered.file.write_text(text)
    with pytest.raises(UsageError, match="prefixes.json"):
        remembered.add(["make"])
    assert remembered.file.read_text() == text


@pytest.mark.parametrize(
    "command",
    [
        "timeout 5 rm pytest",
        "timeout 5* pytest",
        "timeout '5 pytest' rm a",
        "time -o out pytest",
        "time cd .. && pytest",
        "time if pytest",
        "pytest & rm a",
        "pytest & rm a &",
        "./timeout 5 pytest",
    ],
)
def test_a_timer_or_an_ampersand_lets_nothing_else_in(workspace, command):
    assert not is_allowed(command, [["pytest"]], workspace)


def test_a_timer_from_the_workspace_is_no_timer(workspace, monkeypatch):
    shutil.copy(sys.executable, "tests/timeout")
    monkeypatch.setenv("PATH", f"tests{os.pathsep}{os.environ['PATH']}")
    assert not is_allowed("timeout 5 pytest", [["pytest"]], workspace)


def test_a_prefix_that_names_the_timer_still_holds(workspace):
    assert is_allowed("timeout 5 pytest -q", [["timeout", "5", "pytest"]], workspace)
