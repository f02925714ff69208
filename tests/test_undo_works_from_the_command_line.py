from pathlib import Path

from support.drive import cli, make_repository, sh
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
