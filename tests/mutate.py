"""Would the tests notice a careless edit to a guard? Make each change of the table in a copy, and run its tests.

python tests/mutate.py [TEXT ...]

A TEXT picks the changes whose file, text or tests hold it, such as `undo/` or `scopes[:1]`. Linux only.

caught    a test failed, as it should
survived  no test failed, so one is missing
stale     the old text is not in the file exactly once, or the tests are gone; mend the table
harmless  the change alters nothing, for the reason in the table, and is not run

The tests run with a guard switched off. Name only those that keep to their own files, ports and processes even then.
"""

import importlib.util
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[1]
MOST_SECONDS = 300  # for one run of pytest

# After `#` stands a file. Each change has the old text (-), the new text (+), and then either its tests (?), as files
# under tests/ and parts of test names, or the reason why it changes nothing (=).
TABLE = r"""
# agent_extras/session/permissions.py
- self.granted.update(scopes[:1])
+ self.granted.update(scopes)
? session/test_permissions.py one_outside_folder

- if coverage.complete and self.may_rest_on_undo(
+ if self.may_rest_on_undo(
? session/test_permissions.py undo_cannot_store

- if coverage.complete or not verdict.rests_on_undo:
+ if coverage.complete:
? session/test_permissions.py yes_holds

- if request.changes and self.options.read_only:
+ if request.kind == "edit" and self.options.read_only:
? session/test_permissions.py read_only_session

- if request.changes and self.mode == "plan":
+ if request.kind in ("edit", "command") and self.mode == "plan":
? session/test_permissions.py while_planning

- Verdict(True) if self.is_allowed_outside(request) else
+ Verdict(True) if self.options.yes or self.is_allowed_outside(request) else
? session/test_permissions.py lets_out_only

- and is_ordinary_edit(request) and not self.undo:
+ and request.kind == "edit" and not self.undo:
? session/test_permissions.py spares_only

- if request.kind == "command" and self.has_allowed_prefix(request):
+ if self.has_allowed_prefix(request):
? session/test_permissions.py may_be_run

- return not (request.confined and (
+ return not ((
? session/test_permissions.py borrows_the_approver

- is_allowed(request.command, as_words(self.options.allow_outside),
+ is_allowed(request.command, self.prefixes() + as_words(self.options.allow_outside),
? session/test_permissions.py lets_out_only

- bool(self.sandbox) and request.kind == "command" and self.accepts_risks
+ bool(self.sandbox) and self.accepts_risks
? session/test_permissions.py not_confined

- return all(self.risks_accepted[path] for path in exposed)
+ return any(self.risks_accepted[path] for path in exposed)
? session/test_permissions.py accepted_risk

- list(request.scopes) if leaves_sandbox else scopes_of(request)
+ scopes_of(request)
? session/test_permissions.py does_not_hold_outside

- if request.reach != "outside":
+ if request.reach == "inside":
? core/test_approval.py never_covers

- if answer.choice == "folder" and question.folder:
+ if question.folder:
? session/test_added_folders.py plain_yes

# agent_extras/session/session_agent.py
- if approved and record.verdict:
+ if False:
? session/test_permissions.py store_fails

- if record.verdict.refusal:
+ if record.verdict.answer is False:
? session/test_permissions.py store_fails

- self.refused = self.refused or verdict.answer is not True
+ self.refused = verdict.answer is not True
? session/test_permissions.py earlier_refusal

- self.workspace.just_read = {file, *(self.workspace.just_read or ())}
+ pass
? session/test_reminders.py same_reply

# agent_extras/shell/arguments.py
- arguments.late_values += [value] if arguments.operands else []
+ pass
? shell/test_only_reads.py may_write

# agent_extras/shell/git.py
-  or any("%G" in word for word in words):
+ :
? shell/test_only_reads.py may_write

- if scope in ("local", "worktree")]
+ if scope == "local"]
= git reads a worktree's own settings only with extensions.worktreeConfig, and that setting asks by itself

- not all(map(HARMLESS_SETTING.fullmatch, own_settings))
+ not any(map(HARMLESS_SETTING.fullmatch, own_settings))
? shell/test_only_reads.py make_it_run

- "ls-files", "--stage", ":/")
+ "ls-files", "--stage")
? shell/test_only_reads.py submodule_elsewhere

- place.is_in_workspace(Path(path)) and not is_secret(path)
+ not is_secret(path)
? shell/test_only_reads.py above_the_workspace

- for path in (name, name.partition(":")[2] or name)}
+ for path in (name,)}
? shell/test_only_reads.py secret_in_a_commit

- return verb != "stash" or arguments.operands == ["list"]
+ return verb != "stash" or bool(arguments.operands)
? shell/test_only_reads.py may_write

# agent_extras/shell/place.py
- if not self.is_in_workspace(written):
+ if False:
? shell/test_only_reads.py may_write

- [Path(found), Path(found).resolve()]
+ [Path(found)]
? shell/test_only_reads.py link_to_a_program

- if goes_up or not self.may_read(
+ if not self.may_read(
? shell/test_only_reads.py old_bash

- len(found) == MOST_MATCHES or any(
+ any(
? shell/test_only_reads.py more_matches

- return ["*", *found] if len(found) > 1 else found
+ return found
? shell/test_only_reads.py come_first

-  or os.path.realpath(self.folder / target) != str(folder):
+ :
? shell/test_only_reads.py cd_through_a_link

# agent_extras/shell/prefixes.py
- parts_not_allowed(command, prefixes, workspace) != []:
+ parts_not_allowed(command, prefixes, workspace):
? shell/test_prefixes.py every_part

- if not place.may_read(*place.expand(part.inputs)):
+ if False:
? shell/test_prefixes.py every_part

- == prefix and not any(word.pattern for word in first)
+ == prefix
? shell/test_prefixes.py quoted_star

- isdisjoint(verb.split(":"))
+ isdisjoint([verb])
? shell/test_prefixes.py nothing_is_offered

- .rpartition("/")[2].lower()
+ .rpartition("/")[2]
? shell/test_prefixes.py nothing_is_offered on_windows

# agent_extras/shell/reading.py
- if part.after in (";", "||"):
+ if part.after == ";":
? shell/test_only_reads.py may_write

- return all(part_only_reads(part, place)
+ return any(part_only_reads(part, place)
? shell/test_only_reads.py may_write

- return operands in ([], words[-1:]) and
+ return len(operands) < 2 and
? shell/test_only_reads.py may_write

# agent_extras/shell/searching.py
- arguments.has("-r", "-R", "--recursive")
+ arguments.has("-r", "-R")
? shell/test_only_reads.py may_write

- arguments.has("-e", "--regexp")
+ arguments.has("-e")
? shell/test_only_reads.py may_write

- return matching[-1] == "--include"
+ return matching[0] == "--include"
? shell/test_only_reads.py may_write

# agent_extras/shell/sed.py
- all(map(is_harmless, scripts or
+ any(map(is_harmless, scripts or
? shell/test_only_reads.py may_write

# agent_extras/shell/syntax.py
- if token["discard"]:
+ if False:
? shell/test_only_reads.py may_write

# agent_extras/shell/system.py
- folders = [place.folder, *place.folder.parents]
+ folders = [place.folder]
? shell/test_only_reads.py a_version

# agent_extras/sandbox/bubblewrap.py
- "--cap-drop", "ALL", "--unshare-ipc"
+ "--unshare-ipc"
? sandbox/test_confinement.py nothing_else

-  or URL_WITH_PASSWORD.search(value):
+ :
? sandbox/test_confinement.py password_in_its_url

# agent_extras/sandbox/confinement.py
- read_only([*guarded.read_only, *self.logs])
+ read_only(guarded.read_only)
? sandbox/test_web_work.py read_a_log

- if home_folder().is_relative_to(self.root):
+ if home_folder() == self.root:
? sandbox/test_confinement.py above_the_home

- return outermost([self.root, *self.added])
+ return [self.root, *self.added]
? sandbox/test_confinement.py inner_folder

- for folder in self.folders for one in find_repositories(folder))
+ for one in find_repositories(self.root))
? session/test_added_folders.py sandbox

# agent_extras/sandbox/view.py
- covered = [*secrets, *own_data]
+ covered = [*secrets]
? sandbox/test_confinement.py in_the_workspace_too

- layers += ["--remount-ro", str(place)]
+ pass
? sandbox/test_confinement.py takes_no_writes

- if repository.is_relative_to(root):  #
+ if True:  #
? sandbox/test_confinement.py another_repository

- os.walk(root, onerror=hide_unlisted)
+ os.walk(root)
? sandbox/test_confinement.py cannot_be_listed

- is_worktree = named_back.resolve() == root / ".git" and own.parent
+ is_worktree = own.parent
? sandbox/test_confinement.py another_repository

- if is_hidden and not holds_hidden and
+ if is_hidden and
? sandbox/test_confinement.py although_it_is_on_the_path

-  and not folder.is_relative_to(root) and
+  and
? sandbox/test_confinement.py as_a_toolchain

# agent_extras/sandbox/git_index.py
- git(top, "-c", f"core.hooksPath={os.devnull}", *marking
+ git(top, *marking
? sandbox/test_web_work.py tracked_secret

# agent_extras/sandbox/private_tmp.py
- if not request or behind(workspace.resolve(str(place))) != workspace.resolve(str(place)):
+ if not request:
? sandbox/test_web_work.py link_in_tmp

# agent_extras/sandbox/scratch.py
- if not path.is_symlink():
+ if True:
? sandbox/test_preview.py real_folder

# agent_extras/sandbox/overlay.py
- if not ends.isdisjoint(place.parents):
+ if False:
? session/test_check_on_the_past.py old_folders_links

- replaced = replaced or is_opaque(
+ replaced = is_opaque(
? sandbox/test_preview.py made_again

# agent_extras/sandbox/throwaway.py
- alone = ["--unshare-net", "--unshare-pid",
+ alone = ["--unshare-pid",
? sandbox/test_preview.py no_network

- overlay.mask(secret)
+ pass
? sandbox/test_preview.py secrets_look_empty

- *mounts, *bubblewrap.variables()]
+ *mounts]
? sandbox/test_preview.py secret no_network

# agent.py
- if request and tool.request(call.arguments, self.workspace) != request:
+ if False:
? core/test_approval.py file_saved

- if self.refused and request.changes:
+ if self.refused:
? core/test_approval.py plain_agent

- if answer is True:
+ if answer:
? core/test_approval.py plain_agent

- self.workspace.just_read = set()
+ pass
? core/test_edits.py same_reply

- if file and top.reach(str(file)) == "inside":
+ if file:
? core/test_copy.py its_instructions

- self.history, self.workspace.plan, self.workspace.seen = [], [], {}
+ self.history, self.workspace.plan = [], []
? core/test_edits.py before_a_clear

- self.warned = self.warned and outcome in self.past
+ pass
? core/test_loop_detector.py heeds_the_warning

- if answer.lower() in ("", "n", "no"):
+ if answer.lower() in ("n", "no"):
? core/test_copy.py early_keys

- discard_typing(keyboard)  #
+ pass  #
? core/test_copy.py early_keys

# tools.py
- if is_secret(place) or is_secret(path):
+ if is_secret(path):
? core/test_approval.py reading_asks

- if is_secret(place) or is_secret(path):
+ if is_secret(place):
? core/test_approval.py wherever_it_leads

- if ".git" in map(str.lower, file.parts):
+ if ".git" in file.parts:
? core/test_approval.py any_case

- reach = workspace.reach(str(file)) if inside else "outside"
+ reach = workspace.reach(str(file))
? core/test_approval.py still_outside

- if offset - 1 <= (lines_seen if version == hash(data) else 0) < last_line:
+ if offset - 1 <= lines_seen < last_line:
? core/test_edits.py two_versions

- if workspace.seen.get(change.file) == (hash(change.before), WHOLE):
+ if change.file in workspace.seen:
? core/test_edits.py seen_whole

- finder = wanted if replace_all else f"(?={wanted.pattern})"
+ finder = wanted
? core/test_edits.py overlap

- if workspace.reach(path) == "inside" else ""
+ if workspace.reach(path) != "secret" else ""
? core/test_edits.py file_outside

- if file.stat().st_nlink > 1:
+ if file.stat().st_nlink > 2:
? core/test_edits.py would_do_harm

- mode=0o600 if old else new_mode)
+ mode=new_mode)
? core/test_edits.py the_draft

- if name not in KEY_NAMES}
+ if name not in KEY_NAMES[:2]}
? commands/test_run_command.py no_keys

- for place in (Path(folder), Path(program).resolve()))
+ for place in (Path(folder),))
? core/test_approval.py link_on_the_path

- if file.resolve() != file or (file != start
+ if (file != start
? core/test_copy.py its_search

- return is_system and all(
+ return all(
? core/test_copy.py reading_command

# agent_extras/undo/tasks.py
- *self.overwritten.values(), *saves)
+ *saves)
? undo/test_recovering.py user_saved_is_not_pruned

- return self.unsure | arrivals | traces
+ return arrivals | traces
? undo/test_undo_under_failure.py later_work_stays

- return self.unsure | arrivals | traces
+ return self.unsure | traces
? undo/test_undo_under_failure.py last_trace

- if self.took_from_outside or self.arrived - remaining:
+ if self.took_from_outside:
? undo/test_undo_under_failure.py last_trace

- if os.path.isabs(path) or ".." in path.split("/"):
+ if os.path.isabs(path):
? undo/test_stored_records.py cannot_be_read

# agent_extras/undo/pruning.py
- if is_due and not ledger.has_running_calls() and
+ if is_due and
? undo/test_recovering.py another_sessions_call

-  | ledger.trash.prune()
+  | set()
? undo/test_recovering.py outlasts

- ledger.index.file.unlink(missing_ok=True)  #
+ pass  #
? undo/test_restoring.py learn_of_a_pruning

- os.utime(store.folder)
+ pass
? undo/test_restoring.py used_again

# agent_extras/undo/snapshots.py
- if not self.has_settled(stamps[path]):
+ if False:
? undo/test_looking.py one_tick

- tick = SECOND // 20 if changed_at % SECOND else COARSEST_TICK
+ tick = SECOND // 20
? undo/test_looking.py one_tick

- and self.index.snapshot.left_out_folders == self.scan.left_out:
+ :
? undo/test_looking.py only_a_left_out

- self.states, self.snapshot = {}, {}, None
+ self.states = {}, {}
? undo/test_looking.py saw_first

- self.forget_damaged_copies()
+ pass
? undo/test_looking.py power_cut

- if not is_edited and (unread :=
+ if (unread :=
? undo/test_restoring.py whatever_the_size

# agent_extras/undo/states.py
- "st_mtime_ns", "st_ctime_ns"
+ "st_mtime_ns", "st_mtime_ns"
? undo/test_looking.py keeps_the_size

# agent_extras/undo/store.py
- if blob_id(data) == blob:
+ if True:
? undo/test_undo_under_failure.py replacement_is_at_hand

# agent_extras/undo/restoring.py
- if is_behind_link(file):
+ if False:
? undo/test_undo_under_failure.py through_a_link

- if not expected or not holds(self.root / path, expected):
+ if not expected:
? undo/test_undo_under_failure.py users_own_changes

- if path in self.only_copies or expected.content in self.homeless:
+ if path in self.only_copies:
? undo/test_undo_under_failure.py through_a_link replacement_is_at_hand

- if path not in self.kept or self.exists(self.kept[path]):
+ if path not in self.kept:
? undo/test_undo_under_failure.py tried_again

- self.trash.add(path, expected, self.cause)
+ pass
? undo/test_recovering.py outlasts

# agent_extras/undo/history.py
- return [Outcome(action, "failed", notes=[STILL_RUNNING])]
+ pass
? undo/test_restoring.py undo/test_several_sessions.py overlap running

- if task.last_undone_at == latest > tasks[0].order]
+ if task.last_undone_at == latest > 0]
? undo/test_restoring.py new_task_ends_redo

# agent_extras/undo/reversing.py
- or path.startswith(place + "/") for
+ or path.startswith(place) for
? undo/test_restoring.py longer_names

# agent_extras/undo/recorder.py
- Coverage(complete=not trouble, at_risk
+ Coverage(complete=not start.trouble, at_risk
? undo/test_undo_under_failure.py no_content_to_store

- if adopts_deletions and not changes[path].after:
+ if adopts_deletions:
? undo/test_undo_under_failure.py tasks_server

# agent_extras/undo/scan.py
- if rules.excluded or not rules.ignores(
+ if not rules.ignores(
? undo/test_restoring.py named_build

- listings, self.listings = self.listings, Listings(self.top)
+ listings = self.listings
? undo/test_looking.py mislead

- listings.keep_only(visited)
+ pass
? undo/test_looking.py later_look

# agent_extras/undo/side_files.py
- if self.current_stamps() != self.stamps:
+ if False:
? undo/test_databases.py last_moment

# agent_extras/undo/recovering.py
- is_taken = target in copies or databases
+ is_taken = databases
? undo/test_recovering.py further_recovery
"""


class Change(NamedTuple):
    file: str
    old: str
    new: str
    tests: str  # empty if it is harmless


def read_table():
    for mark, text in ((line[0], line[2:]) for line in TABLE.splitlines() if line):
        if mark == "#":
            file = text
        elif mark == "-":
            old = text
        elif mark == "+":
            new = text
        else:
            yield Change(file, old, new, text if mark == "?" else "")


def copy_repository(copy):
    """As it is on disk, so that a new test counts before it is committed."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name)


def run_pytest(copy, words):
    files = [f"tests/{word}" for word in words if word.endswith(".py")]
    names = [word for word in words if not word.endswith(".py")]
    os.chdir(copy)
    with open("pytest.log", "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.exit(pytest.main([*files, "-k", " or ".join(names), "-m", "", "-x", "-q", "-n", "0", "--tb=short"]))


def exit_code_of(copy, tests):
    """Each run forks from a process that has imported the SDK, which takes longer than most of these tests."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "hypothesis", "google.genai._gaos.utils.serializers"])
    process = context.Process(target=run_pytest, args=(copy, tests.split()))
    process.start()
    process.join(MOST_SECONDS)
    process.kill()
    process.join()
    return process.exitcode


def write_source(file, text):
    """Python would take its cached bytecode for that of a change with the same length, made in the same second."""
    file.write_text(text, "utf-8")
    Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)


def try_change(change, copy, passing):
    """`passing` holds the tests that are known to pass unchanged."""
    file = copy / change.file
    source = file.read_text("utf-8") if file.exists() else ""
    if source.count(change.old) != 1:
        return "stale"
    if not change.tests:
        return "harmless"

    changed = source.replace(change.old, change.new)
    compile(changed, change.file, "exec")  # any test would catch a syntax error
    write_source(file, changed)
    exit_code = exit_code_of(copy, change.tests)
    write_source(file, source)

    if exit_code == pytest.ExitCode.OK:
        return "survived"
    if exit_code in (pytest.ExitCode.NO_TESTS_COLLECTED, pytest.ExitCode.USAGE_ERROR):
        return "stale"
    if change.tests not in passing and exit_code_of(copy, change.tests) != pytest.ExitCode.OK:
        sys.exit(f"{(copy / 'pytest.log').read_text()}\nThese tests fail even without a change: {change.tests}")
    passing.add(change.tests)
    return "caught"


def main(wanted):
    changes = [change for change in read_table() if any(text in " ".join(change) for text in wanted or [""])]
    if not changes:
        sys.exit("No change in the table holds that text.")

    counts, passing = Counter(), set()
    with tempfile.TemporaryDirectory() as folder:
        copy_repository(Path(folder))
        for change in changes:
            outcome = try_change(change, Path(folder), passing)
            counts[outcome] += 1
            print(f"{outcome:9} {change.file}: {change.old.strip()}  ->  {change.new.strip()}", flush=True)

    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return 1 if counts["survived"] or counts["stale"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
