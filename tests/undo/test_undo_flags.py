import os
import signal
from pathlib import Path

import pytest
from support.drive import GEMLOOP, cli, make_repository, sh
from support.standin import say, shell


def test_undo_redo_and_diff_take_paths_and_the_model_is_told(api, terminal):
    sh("echo a > a; echo b > 'b b'")
    api.play(shell("sed -i 's/$/ agent/' *"), say("ok"), shell("mv a c"), say("ok"), say("ok"))
    screen = terminal("-y").enter("go").see("done ·").enter("more").see("done ·", 2)
    screen.enter("/diff").see("1 moved").enter("/diff all").see("+b agent")
    screen.enter("/undo 'b b'").see('Undid "go": b b')
    assert sh("cat 'b b' c") == "b\na agent\n"

    screen.enter("/redo").see("Redid").enter("what now?").see("done ·", 3)
    assert "The user ran undo" in api.requests[-1].text and Path("b b").read_text() == "b agent\n"


def test_a_moved_head_needs_a_persons_yes_and_a_resumed_conversation_is_told(api, terminal):
    make_repository()
    api.play(shell("touch f"), say("ok"))
    cli("-y", "go")
    make_repository()

    done = cli("--undo", "--yes")
    assert done.returncode == 4 and "HEAD has moved" in done.stderr and Path("f").exists()
    assert terminal("--undo").answer("y", "[y/N]").exit_code() == 0 and not Path("f").exists()

    api.play(say("ok"))
    cli("-c", "and now?")
    assert "The user ran undo" in api.requests[-1].text


def test_a_kill_in_the_middle_of_a_command_concerns_that_task(api):
    sh("mkdir src; echo a > src/a")
    api.play(shell("echo good > good.py"), say("ok"), shell("rm -r src; kill -9 $PPID"))
    cli("-y", "first")
    assert cli("-y", "second").returncode == -signal.SIGKILL

    done = cli("--undo")
    assert done.returncode == 0 and 'Undid "second": src/a' in done.stderr and sh("cat good.py src/a") == "good\na\n"


def test_rewind_takes_back_the_files_and_offers_the_task_again(api, terminal):
    api.play(shell("touch a"), say("ok"), shell("mv a b"), say("ok"), say("ok"))
    screen = terminal("-y").enter("first").see("done ·").enter("second").see("done ·", 2)
    screen.enter("/rewind 1").see("Took back 1 task").see("> second", 2)
    assert os.listdir() == ["a"]

    screen.enter(", but gently").see("done ·", 3)
    assert "second, but gently" in api.requests[-1].text and "mv a b" not in api.requests[-1].text


@pytest.mark.slow
def test_a_task_that_only_reads_loads_nothing_that_records(api):
    api.play(shell("ls"), say("ok"))
    imports = cli("go", program=[GEMLOOP[0], "-X", "importtime", *GEMLOOP[1:]]).stderr
    assert "agent_extras.undo.service" in imports and "agent_extras.undo.store" not in imports


def test_a_deleted_file_can_be_named_without_quotes(api, terminal):
    sh("touch 'my notes.txt' other")
    api.play(shell("rm *"), say("ok"))
    terminal("-y").enter("go").see("done ·").enter("/undo my notes.txt").see("Undid")
    assert os.listdir() == ["my notes.txt"]
