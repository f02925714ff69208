"""What the terminal shows of edits, commands and earlier work, and how it lets go of the screen."""

import io
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path

import pytest
from support.drive import GEMLOOP, ROOT, cli, is_alive, sh, wait_until, written_pid
from support.standin import call, calls, say, shell

from agent_extras.terminal.piped import InterruptibleFile


def write(path, content="x\n"):
    return call("write_file", path=path, content=content)


def after(code):
    """The command that runs gemloop once this code has run."""
    imports = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import agent"
    return [sys.executable, "-c", f"{imports}\n{code}\nsys.exit(agent.main())"]


def do_tasks(screen, api, *names):
    """One task for each name, which creates a file of that name."""
    for name in names:
        api.play(shell(f"echo > {name}"), say(f"Made {name}."))
        screen.enter(f"make {name}").see(f"Made {name}.")
    return screen.at_prompt()


# Edits and commands


def test_an_unasked_edit_shows_its_diff_with_line_numbers_and_a_long_one_is_bounded(terminal, api):
    sh("seq 100 > f")
    read = call("read_file", path="f", offset=40, limit=20)
    api.play(read, call("edit_file", path="f", old="50\n", new="fifty\n"), write("g", "line\n" * 500), say("Answer."))

    screen = terminal("-y", "go")

    assert screen.exit_code() == 0 and "● read_file f · lines 40–59" in screen.text
    assert "  49  49\n  50 -50\n  50 +fifty\n  51  51\n" in screen.text
    assert screen.text.count("+line") == 40 and "460 more lines (/diff)" in screen.text
    assert re.search(r"\n\nAnswer\.\n\n│ .*\n│ .*\n│ done", screen.text)


def test_an_asked_edit_shows_its_diff_once(terminal, api):
    api.play(write("f", "only once\n"), say("ok"))
    assert terminal().enter("go").answer("y").see("done ·").text.count("1 +only once") == 1


def test_output_and_a_long_diff_go_to_the_pager(terminal, api, home, monkeypatch):
    monkeypatch.setenv("PAGER", f"sh -c 'cat > {home}/paged; echo Pager ended'")
    api.play(calls(write("f", "line\n" * 100), shell("seq 30000")), say("ok"))
    screen = terminal("-y").enter("/output").see("no output").enter("go").see("more lines (/output)").see("done ·")

    screen.enter("/output").see("Pager ended")
    assert (home / "paged").read_text() == sh("seq 30000")

    screen.enter("/diff").see("Pager ended", 2)
    paged = re.sub(r"\x1b\[[\d;]*m", "", (home / "paged").read_text())
    assert paged.startswith("1 created\ncreated f +100 -0\n") and "100 +line" in paged

    screen.enter("!echo sh''ort").see("short").enter("/output").see("short", 2)


def test_the_bell_rings_after_a_long_task(terminal, api):
    screen = terminal("go", program=after("from agent_extras.terminal import app; app.LONG_TASK_SECONDS = 0"))
    assert screen.exit_code() == 0 and screen.raw.count(b"\a") == 1


def test_a_skill_is_a_command_that_completes(terminal, api):
    (skill := Path(".agents/skills/release-notes")).mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: release-notes\ndescription: Notes.\n---\nMY RECIPE\n")
    screen = terminal().at_prompt().keys("/release-").see("Notes.").keys("\t").see("> /release-notes")
    screen.enter(" for v2").see("done ·").enter("/no-such-skill").see("no /no-such-skill")
    assert len(api.requests) == 1 and "MY RECIPE" in api.requests[0].text and "for v2" in api.requests[0].text


def test_no_extras_keeps_its_terse_look(terminal, api):
    api.play(shell("touch x"), say("**ok**"))
    screen = terminal("--no-extras").enter("go").answer("y").see("done ·").at_prompt()
    assert screen.text.split("/help\n")[1].startswith(
        "> go\n● run_command touch x\nRun a command\ntouch x\n"
        "y = yes, n = no, a = always for this exact command, or say why not\nAllow? y\n"
        "  ✓ Exit code 0\n  (no output)\n**ok**\ndone · steps 2"
    )
    assert screen.text.endswith(" s\n>") and "/undo" not in screen.enter("/help").see("/exit").text


def test_the_comforts_can_be_switched_off_by_name(terminal, api):
    names = ["markdown", "drafts", "attachments", "introspection", "receipt"]
    program = after(f"from agent_extras import EXTRAS\nfor name in {names}: EXTRAS.remove(name)")
    Path("notes").write_text("NOTED")
    api.play(write("f"), say("**ok**"))

    screen = terminal("-y", program=program).enter("!see @notes").see("**ok**").see("done ·")
    screen.enter("/tools").see("no /tools").enter("/rewind 1").see("> !see @notes", 2)

    assert "NOTED" not in api.requests[0].text and b"Esc stops" not in screen.raw
    assert "created f" not in screen.text and os.listdir() == ["notes"]


def test_steering_needs_no_line_editor(terminal, api):
    api.play(shell("echo wai''ting; until [ -e go ]; do sleep 0.05; done"), say("ok"))
    screen = terminal("-y", program=after("from agent_extras import EXTRAS; EXTRAS.remove('line_editor')"))
    screen.enter("go").see("waiting").keys("and this\r").see("waiting: and this")
    Path("go").touch()
    assert "context" not in screen.see("done ·").text and "and this" in api.requests[1].text


# Going back


def test_rewind_takes_back_tasks_and_files_and_offers_the_text_again(terminal, api):
    screen = do_tasks(terminal("-y"), api, "a", "b", "c")
    screen.enter("/rewind 2").see("Took back 2 tasks").see("> make b", 2)
    assert os.listdir() == ["a"]

    screen.keys("\x15").enter("/redo").see("Restored 2 tasks")
    assert sorted(os.listdir()) == ["a", "b", "c"]


def test_undo_takes_a_deleted_file_with_a_space_in_its_name(terminal, api):
    sh("touch 'my notes.txt' other")
    api.play(shell("rm my* other"), say("ok"))
    terminal("-y").enter("go").see("done ·").enter("/undo my notes.txt").at_prompt()
    assert os.listdir() == ["my notes.txt"]


def test_rewind_lists_the_tasks_and_offers_to_keep_the_files(terminal, api):
    screen = do_tasks(terminal("-y"), api, "a", "b")
    screen.enter("/rewind").see(" 2  make a\n 1  make b").answer("9", "Number:").see("from 1 to 2")
    screen.enter("/rewind").answer("1", "Number:").answer("k", "Go back?").see("> make b", 2)

    api.play(say("Again."))
    screen.enter(" again").see("Again.")
    assert sorted(os.listdir()) == ["a", "b"]
    assert "make b again" in api.requests[-1].text and "Made b." not in api.requests[-1].text


def test_leaving_says_how_to_resume_and_resuming_shows_the_last_exchange(terminal, api, work, monkeypatch):
    api.play(say("Old."), say("The last answer.", input_tokens=12_000))
    first = terminal().enter("first").see("Old.").enter("the last task").see("done ·", 2).enter("/exit")
    assert first.exit_code() == 0
    [short_id] = re.findall(r"gemloop --resume (\w+)", first.text)

    second = terminal("-c").see("> the last task\n\nThe last answer.").see("context 12.0k")
    assert "Old." not in second.text and second.enter("/exit").exit_code() == 0

    monkeypatch.chdir(work.rename(work.with_name("renamed")))
    terminal("--resume", short_id, columns=200).see(f"last used in {work},").see("The last answer.")


def test_the_list_of_conversations_fits_and_is_chosen_from_by_number(terminal, api):
    cli("the older task " + "and so on " * 20)
    cli("the newer task")
    screen = terminal("--resume", columns=50).see("Which one")
    assert re.match(r" 1 +just now  the newer task\n 2 +just now  the older task .*…\nWhich", screen.text)
    screen.answer("2", "ID)?").see("> the older task")


def test_leaving_an_empty_conversation_promises_nothing(terminal):
    screen = terminal().enter("/exit")
    assert screen.exit_code() == 0 and "--resume" not in screen.text


# Letting go of the screen


def shows_its_cursor(screen):
    return screen.raw.rfind(b"\x1b[?25h") >= screen.raw.rfind(b"\x1b[?25l")


def test_ctrl_z_suspends_at_the_prompt_and_during_a_task(terminal, api, monkeypatch, either):
    monkeypatch.setenv("PS1", "shell% ")
    api.play(shell("echo wai''ting; until [ -e go ]; do sleep 0.05; done"), say("ok"))
    screen = terminal("--norc", "-i", program=["bash"]).see("shell%")
    screen.keys(" ".join([*GEMLOOP, *either, "-y\r"])).at_prompt().keys("my dra").see("my dra")

    screen.keys("\x1a").see("Stopped").see("shell%", 2)
    assert shows_its_cursor(screen) and "^Z" not in screen.text
    screen.keys("fg\r").at_prompt().keys("ft\r").see("waiting")

    screen.keys("\x1a").see("Stopped", 2).see("shell%", 3)
    assert shows_its_cursor(screen)
    screen.keys("touch go; fg\r").see("done ·")
    assert "my draft" in api.requests[0].text


@pytest.mark.parametrize("task", [[], ["go"]], ids=["repl", "one-shot"])
def test_ctrl_c_held_down_shows_no_traceback(terminal, api, either, task):
    api.play(shell("echo $$ > pid; sleep 30"), say("ok"))
    screen = terminal(*either, "-y", *task)
    if not task:
        screen.enter("go")
    pid = written_pid("pid")

    for _ in range(25):
        if screen.child.isalive():
            screen.child.send("\x03")
        time.sleep(0.02)

    screen.see("cancelled ·")
    assert not is_alive(pid)
    if task:  # a repeat may still come while Python exits, which a shell reports as 130 too
        assert screen.exit_code() == 130 or screen.child.signalstatus == signal.SIGINT
    else:
        assert screen.at_prompt().keys("go on\r").see("done ·").enter("/exit").exit_code() == 0


def test_after_ctrl_c_the_terminal_drops_no_output_and_is_left_as_it_was(terminal, api):
    import termios

    def drops_output():
        return not termios.tcgetattr(screen.child.child_fd)[3] & termios.NOFLSH

    api.play(shell("echo $$ > pid; sleep 30"))
    screen = terminal("--no-extras", "-y").enter("go")
    written_pid("pid")
    assert drops_output()

    screen.keys("\x03").see("cancelled ·").at_prompt()
    assert not drops_output()
    assert screen.enter("/exit").exit_code() == 0 and drops_output()


def test_a_dumb_terminal_shows_the_text_of_a_rewound_task(terminal, api, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    api.play(say("ok"))
    screen = terminal().at_prompt().keys("first words\r").see("done ·").at_prompt()
    screen.keys("/rewind 1\r").see("To send again, if you like: first words")


def test_no_command_ignores_an_argument(terminal):
    screen = terminal()
    for count, line in enumerate(["/help me fix it", "/output 2", "/exit the loop early"], 1):
        screen.enter(line).see("takes no argument", count)


def test_a_dumb_terminal_gets_no_escape_code(terminal, api, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    api.play(write("f"), say("# Hi **there**"))
    screen = terminal().at_prompt().keys("go\r").answer("y").see("done ·").at_prompt().keys("\x04")
    assert screen.exit_code() == 0 and Path("f").exists() and b"\x1b" not in screen.raw


@pytest.mark.parametrize("moment", ["prompt", "question", "command"])
def test_closing_the_terminal_exits_129(terminal, api, either, moment):
    api.play(shell("echo $$ > pid; sleep 30"))
    screen = terminal(*either).at_prompt()
    if moment != "prompt":
        screen.enter("go").see("Allow?")
    if moment == "command":
        screen.answer("y")
        pid = written_pid("pid")

    screen.child.ptyproc.fileobj.close()
    wait_until(lambda: not screen.child.isalive())
    assert screen.child.exitstatus == 129 and (moment != "command" or not is_alive(pid))


def test_sigterm_at_the_prompt_leaves_the_terminal_as_it_was(terminal, either):
    screen = terminal(*either).at_prompt()
    screen.child.kill(signal.SIGTERM)
    assert screen.exit_code() == 143 and shows_its_cursor(screen)
    assert screen.raw.rfind(b"\x1b[?2004l") > screen.raw.rfind(b"\x1b[?2004h")


def test_the_wait_for_a_silent_pipe_can_be_interrupted():
    """As it is read on Windows."""
    silent, writer = os.pipe()
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()  # this wakes no system call on this thread
    with pytest.raises(KeyboardInterrupt):
        io.BufferedReader(InterruptibleFile(silent)).read()
    os.close(writer)

    spoken, writer = os.pipe()
    os.write(writer, b"a\r\nb")
    os.close(writer)
    assert io.BufferedReader(InterruptibleFile(spoken)).read() == b"a\r\nb"
