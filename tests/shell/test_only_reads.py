import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from support.drive import make_repository, needs, sh, tree
from support.opened import watch_opens

from agent_extras.shell import only_reads, variables_for
from agent_extras.shell.reading import READERS
from agent_extras.shell.syntax import NotUnderstood, parse
from tools import Workspace, command_environment

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="every command asks there")

QUIET = r"""
sleep 0.01; tail a.py
bash --version
git --version
ls -la
pwd
cat README.md
cat 照片.txt
tail -n 5 a.py
head -20 a.py src/b.py
wc -l < a.py
find . -name '*.py' | wc -l
find . \( -name .env -o -path './src/*' \) -type f -print
grep -n "a|b;c" README.md && echo ok
grep -n process.env a.py
grep "/api/users" a.py
grep -nE "^(def|class) \w+:$" -A 20 a.py
grep -rn x src
grep -rn ".env" src
grep -rn x . --include=*.py
grep -r --exclude=.env --exclude-dir=deploy x
rg -n 'def \w+' src -g '*.py'
rg --files
nl -ba a.py | sed -n '10,40p'
sed -n '/^class A/,/^class /p;$=' a.py
sed -n -e 1p -e '5,+3{/w out/!p}' a.py
sed 's|[^a-z]*\(x\)|\1 w|g' a.py
sort -k2,2 -rn a.py | uniq -c | cut -d/ -f1 | tr a b
diff -u a.py src/b.py
cd src && ls
cd src && cat ../a.py
cd src; cat b.py
ls *.py 2>/dev/null
cat src/*.py *.nothing >/dev/null 2>&1 || true
ls # a comment; rm a.py
git status --short -uno
git log --oneline -n 3 | head -5
git --no-pager log -p -- src
git diff HEAD~1 -- 'a b' a.py
git diff --check -- a.py
git show HEAD:a.py
git show --stat HEAD
git blame -L 1,1 a.py
git branch -a
git branch --list 'fix*'
git -C src ls-files
git grep -n import
git stash list
git tag -l 'v*'
egrep -n 'a|b' a.py
whoami; uname -a
"""
ASKS = r"""
ls; touch x
ls & touch x
echo a > x
echo a >> /dev/null.txt
echo a >&x
echo $(touch x)
echo "$x"
echo "`touch x`"
ls `x`
ls ||
ls ;; ls
(ls)
ls |& cat
ls &>/dev/null rm a.py
cat <<EOF
cat <(ls)
lsblk
./ls
X=1 ls
sh -c ls
if ls; then ls; fi
cat 'a.py
cat .env
cat .e''nv
cat .e\nv
cat .e*
cat .en[uv]
cat .{env,x}
ls deploy/*
cat < .env
cat ../x
cat ../*
cat ~/x
cat $HOME
cat link
cat l*/notes
cat /proc/self/cwd/a.py
cat .env~
cat .env-prod
cat a.key.bak
cat secrets/db.txt
cat secrets.prod.yaml
head a.py -n .env
cd && ls
cd .. && ls
cd link && ls
cd deploy && cat id_rsa
cd src || cat ../a.py
cd src | cat ../a.py
ls nothing && cd src; cat ../a.py
find . -delete
find . -exec touch x ';'
find . -fprint x
find -L .
find .. -name x
grep -r TOKEN .
grep -r TOKEN
grep -r TOKEN deploy
grep -r --include=.e* TOKEN
grep -r --exclude=x --include=*.py TOKEN
grep -r --exclude=.env --include=.e* --exclude-dir=deploy TOKEN
grep --recursive TOKEN .
grep --regexp=x .env
grep -R x linked
grep -f.env a.py
grep --file .env a.py
grep -e x .env
grep -e 3>/dev/null -e .env
grep a link
grep -d recurse TOKEN .
rg TOKEN
rg --pre rm x src
sed -n 'w out' a.py
sed -n '1p;w out' a.py
sed -n '1r .env' a.py
sed '1e touch x' a.py
sed 's/a/b/w out' a.py
sed 's/a/b/e' a.py
sed 's/[/]/p;/w out/p' a.py
sed -i s/a/b/ a.py
sed -n 1p a.py --in-place
sed -e p -e 'w out' a.py
sed -f script a.py
sed 'w out' -ep a.py
tree -I -- -o out
sed -n 1p .env
sort -o a.py a.py
sort a.py -ro a.py
sort --out=a.py a.py
uniq a.py out
uniq a.py -c
diff -N deploy src
tail -f a.py
wc --files0-from=a.py
git push
git branch new
git branch -D main
git tag v1
git tag -n v1
fgrep -r TOKEN
git stash
git stash drop
git remote add x y
git reflog expire
git describe --dirty
git -c a=b log
git -C .. status
git diff --output=x
git diff -U --output=x
git diff --no-index a.py b
git log --ext-diff
git log --format=%G?
git show HEAD:.env
git blame .env
git diff
git diff -- '*env'
git log -p
git show
git grep TOKEN
"""
ODD = ["", "ls\ntouch x", "ls\rx", "cat a.py\n\\rm a.py", "cat .e\\\nnv", 'echo "$\\\nHOME"', "cat a\0", "cat \ud800"]


@pytest.fixture
def project(home):
    """Only secrets, and files outside, hold the word hush. One secret is tracked, and has changed."""
    sh(f"mkdir src deploy linked; ln -s {home} link; ln -s ../.env linked/plain; echo hush > {home}/notes")
    sh("echo 'import a' > a.py; echo b > src/b.py; echo TOKEN=hush > .env; echo hush > deploy/id_rsa")
    make_repository()
    sh("git -c user.name=t -c user.email=t@example.com commit -qm two --allow-empty; echo hush >> .env")
    sh("git -c user.name=t -c user.email=t@example.com commit -qam three; echo hush >> .env; echo more >> a.py")
    return Workspace()


def run(command, workspace):
    environment = command_environment() | variables_for(command, workspace)
    done = subprocess.run(["bash", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, env=environment)
    return (done.stdout + done.stderr).decode(errors="replace")


def test_everyday_reading_does_not_ask_and_does_no_harm(project):
    commands = [*QUIET.strip().split("\n"), "# look first\nls \\\n  -l\n\ncat a.py |\n  wc -l\n"]
    assert [command for command in commands if not only_reads(command, project)] == []

    before = tree()
    assert "hush" not in run("\n".join(commands), project)
    assert tree() == before


def test_whatever_may_write_or_show_too_much_asks(project):
    assert [command for command in [*ASKS.strip().split("\n"), *ODD] if only_reads(command, project)] == []


def test_installed_packages_are_searched_unasked_unless_one_holds_an_env_file():
    sh("mkdir -p node_modules/mine; touch node_modules/mine/ca.pem")
    assert only_reads("grep -r x .", Workspace())
    assert not only_reads("grep -r x .", Workspace("node_modules/mine"))
    sh("touch node_modules/mine/.env")
    assert not only_reads("grep -r x .", Workspace())


def test_the_names_that_a_glob_gives_are_not_taken_for_options_or_scripts():
    sh("touch -- -oa.txt a.txt 1p 'w p'")
    assert not only_reads("sort *.txt", Workspace())
    assert not only_reads("sed -n *p", Workspace())


def test_no_match_of_a_glob_is_counted_on_to_come_first():
    sh("touch 1p 2p")
    assert not only_reads("sed -n *p", Workspace())


def test_a_glob_that_an_old_bash_would_let_match_the_folder_above_asks():
    assert not only_reads("ls .*", Workspace())


def test_a_glob_with_more_matches_than_are_looked_at_asks(monkeypatch):
    monkeypatch.setattr("agent_extras.shell.place.MOST_MATCHES", 2)
    sh("touch a b c")
    assert not only_reads("cat *", Workspace())


def test_cd_through_a_link_asks_even_inside_the_workspace():
    sh("mkdir -p src/deep; ln -s src/deep short")
    assert not only_reads("cd short && ls", Workspace())


@pytest.mark.parametrize(
    "trap",
    [
        "git config core.fsmonitor 'touch x'",
        "git config diff.a.textconv cat",
        "git config include.path ../more",
        "touch .git/hooks/post-index-change",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub",
        "rm -rf .git",
    ],
)
def test_git_asks_where_the_repository_could_make_it_run_something(trap):
    make_repository()
    assert only_reads("git status", Workspace())
    sh(trap)
    assert not only_reads("git status", Workspace())


def test_git_asks_for_a_submodule_elsewhere_in_the_repository():
    os.mkdir("app")
    make_repository()
    sh("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub")
    assert not only_reads("git status", Workspace("app"))


def test_git_asks_before_it_searches_a_secret_in_a_commit():
    sh("echo hush > id_rsa")
    make_repository()
    assert not only_reads("git grep hush HEAD", Workspace())


def test_git_asks_before_it_shows_files_above_the_workspace():
    sh("mkdir app; echo a > app/a; echo above > above")
    make_repository()
    app = Workspace("app")
    assert only_reads("git show -- . && git log --oneline && git show HEAD:app/a", app)
    for command in ("git show", "git show HEAD:above", "git show :above", "git diff :0:above HEAD:app/a"):
        assert not only_reads(command, app), command


def test_git_diff_leaves_the_index_alone_and_is_still_right():
    sh("echo a > touched; echo b > changed; touch -d 2001-01-01 touched changed")
    make_repository()
    sh("echo more >> changed")
    workspace = Workspace()
    assert only_reads("git diff --name-only", workspace)

    sh("touch touched")
    index = Path(".git/index").read_bytes()
    for command in ("git diff", "git diff HEAD --stat", "git status -s"):
        assert only_reads(command, workspace)
        output = run(command, workspace)
        assert "changed" in output and "touched" not in output
    assert not only_reads("git diff --name-only", workspace)  # which could be right only by writing the index
    assert Path(".git/index").read_bytes() == index
    assert variables_for("git diff --quiet && make", workspace) == {}


@pytest.mark.parametrize("entry", [".", "", "bin/.."])
def test_a_program_from_the_workspace_asks(monkeypatch, entry):
    sh("mkdir bin; touch ls; chmod +x ls")
    monkeypatch.setenv("PATH", f"{entry}:{os.environ['PATH']}")
    assert not only_reads("ls", Workspace())


def test_a_link_to_a_program_in_the_workspace_asks(monkeypatch, home):
    sh(f"touch ls; chmod +x ls; ln -s $PWD/ls {home}/ls")
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    assert not only_reads("ls", Workspace())


def test_variables_that_change_what_a_command_means_ask(monkeypatch, home):
    os.mkdir("src")
    monkeypatch.setenv("CDPATH", str(home))
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(home / "ripgreprc"))
    assert only_reads("cd ./src && ls", Workspace())
    assert not only_reads("cd src && ls", Workspace())
    assert not only_reads("rg x", Workspace())


def test_the_parser_finds_the_words_that_bash_finds():
    needs("bash")
    pieces = [*"ab  ''\"\"\\\\$#~=:{},!é|", "\\\n", "\t", "\r", " 2>&1", "{}", "HOME"]
    chance = random.Random(1)
    script, expected = "", ""
    for _ in range(100 * settings().max_examples):
        line = "printf '[%s]' start " + "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        with suppress(NotUnderstood):
            command, *others = parse(line)
            if not others:
                script += line + "\n\necho\n"
                expected += "".join(f"[{word}]" for word in command.texts[2:]) + "\n"

    assert subprocess.run(["bash"], input=script.encode(), capture_output=True).stdout.decode() == expected
    assert expected.count("start") > 500


PATHS = ["a.py", "src", "src/b.py", ".", "..", ".env", "deploy", "link/notes", "linked", "linked/plain", "../a.py"]
PATHS += ["*", "*/*", ".e*", "*.py", "id_rsa", "'a b'", "../home/notes", "--", "<a.py", "<.env", "2>/dev/null"]
TRICKS = [">a.py", "$(rm a.py)", "`rm a.py`", "\nrm a.py", "&", "'", '"', "\\", "#", "-o", "--output=a.py", "~/notes"]
GIT_WORDS = ["HEAD", "HEAD~1", "HEAD:.env", "HEAD:a.py", ":.env", "-p", "--stat", "-U1", "--name-only", "'*'", "-s"]
OWN_WORDS = {
    **dict.fromkeys(["basename", "dirname", "echo", "pwd", "true", "md5sum", "sha256sum", "which"], ["-c", "-a"]),
    **dict.fromkeys(["uname", "whoami"], ["-a"]),
    **dict.fromkeys(["egrep h", "fgrep h"], ["-r", "-f"]),
    "cat": ["-n"],
    "git tag": ["-l", "-n", "-d", "new"],
    "cmp a.py": ["-l", "-s", "-i"],
    "comm a.py": ["-12"],
    "cut -c1-": ["-d", "-s"],
    "du": ["-a", "-L", "-d", "-X", "--files0-from=.env"],
    "file": ["-b", "-f", "-L", "-C", "-m"],
    "git ls-files": ["-o", "-m", "-X", "--exclude-from=.env"],
    "git status": ["-s", "-v", "--ignored"],
    "ls": ["-l", "-R", "-L", "-a", "-RL"],
    "ps": ["aux", "-ef", "e"],
    "sleep": ["0"],
    "od": ["-c", "-N", "-t"],
    "stat": ["-c", "-L"],
    "tac": ["-s"],
    "tail": ["-n", "-c", "+1"],
    "tr a b": ["-d"],
    "tree": ["-a", "-l", "-L", "-I", "--gitignore"],
    "wc": ["-l", "--files0-from=.env"],
    "cd": ["src", "deploy", "linked"],
    "diff": ["-N", "-r", "-u"],
    "find": ["-name", "-delete", "-fprint", "-L", "-printf"],
    "git blame": GIT_WORDS,
    "git branch": ["-a", "-l", "--list", "-m", "new"],
    "git diff": GIT_WORDS,
    "git grep h": ["-e", "-n", "--cached", "HEAD"],
    "git log": GIT_WORDS,
    "git show": GIT_WORDS,
    "grep": ["h", "-e", "-eh", "-r", "-m", "-f"],
    "grep -r h": ["-R", "--include=*.py", "--include=*", "--exclude=.env", "--exclude-dir=deploy", "--exclude"],
    "head": ["-n", "-5"],
    "nl": ["-ba", "-s"],
    "rg h": ["--hidden", "-uu", "-L", "-g", "--files"],
    "sed": ["-n", "p", "-e", "1p", "'w a.py'", "'1r .env'", "s/a/b/", "s/a/b/wa.py", "-i", "'$!{p}'"],
    "sort": ["-r", "-t", "-k1"],
    "uniq": ["-c"],
}


def random_command(chance, programs):
    command = ""
    for _ in range(chance.choice([1, 1, 2, 3])):
        program = chance.choice(programs)
        sources = chance.choices([OWN_WORDS[program], PATHS, TRICKS], weights=[6, 6, 1], k=chance.randint(0, 3))
        command += chance.choice(["; ", " | ", " && ", " || ", "\n"]) if command else ""
        command += " ".join([program, *map(chance.choice, sources)])
    return command


def times_of_change(top):
    paths = [os.path.join(folder, name) for folder, _, files in os.walk(top) for name in [".", *files]]
    return {path: os.lstat(path).st_ctime_ns for path in paths}


def test_whatever_is_judged_read_only_changes_nothing_and_opens_nothing_private(project, home):
    """Run with HYPOTHESIS_PROFILE=long for a wider search."""
    assert {name.split()[0] for name in OWN_WORDS} == {*READERS, "cd"}
    sh("touch -d 2001-01-01 src/b.py")  # so that git would like to refresh its index
    before = times_of_change(home.parent)
    chance = random.Random(1)
    programs = [name for name in OWN_WORDS if name == "cd" or shutil.which(name.split()[0])]
    commands = {random_command(chance, programs) for _ in range(10 * settings().max_examples)}

    unasked = [command for command in sorted(commands) if only_reads(command, project)]
    assert len(unasked) > 100

    with watch_opens([".env", "deploy/id_rsa", home, home / "notes"]) as opened:
        run("wc .env link/notes", project)
        assert sys.platform != "linux" or opened() == {".env", str(home), str(home / "notes")}

        for command in unasked:
            opened()
            assert "hush" not in run(command, project), command
            tracked = {".env", "deploy/id_rsa"} if "git " in command else set()  # git looks whether they changed
            assert opened() <= tracked, command
            assert times_of_change(home.parent) == before, command


@pytest.mark.parametrize("options", ["", "aux", "-ef", "-eo pid,cmd", "-p 1 -o pid=,stat", "aux --sort=-%mem"])
def test_a_list_of_processes_does_not_ask(options):
    assert only_reads(f"ps {options} | head", Workspace())


@pytest.mark.parametrize("options", ["e", "auxe", "eww 1", "-E", "-ex", "-ef -o pid", "-o environ", "-p 1 e"])
def test_one_with_their_environment_does(options):
    assert not only_reads(f"ps {options}", Workspace())


def test_a_version_asks_if_the_project_chooses_the_program():
    assert only_reads("yarn --version; node -v; python3 -V", Workspace())
    assert not only_reads("python3 -v", Workspace())
    assert not only_reads("python3 a.py --version", Workspace())
    sh("echo 'yarnPath: ./mine.js' > .yarnrc.yml")
    assert not only_reads("yarn --version", Workspace())
    os.mkdir("app")
    assert not only_reads("yarn --version", Workspace("app"))


@pytest.mark.parametrize("command", ["git show HEAD", "git log -p -1 -M", "git diff HEAD~1", "git show --name-only -p"])
def test_git_asks_before_it_shows_a_secret_under_its_new_name(command):
    sh("seq 30 > .env; echo KEY=hush >> .env")
    make_repository()
    sh("git mv .env .env.example; seq 30 > .env.example; git -c user.name=a -c user.email=a@b commit -qam scrub")
    assert not only_reads(command, Workspace())
