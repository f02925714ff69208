import pytest
from support.drive import cli, events_of
from support.standin import call, calls, say, shell


def run(agent, api, *script):
    api.play(*script)
    return list(agent.run("go"))[-1]


def warnings(api):
    return [n for n, told in enumerate(api.told(), 1) if "repeating" in told]


def test_the_fourth_like_call_is_warned_and_the_fifth_stops_the_task(agent, api, work):
    result = run(
        agent,
        api,
        shell("echo >> runs; echo 1 failed in 0.${RANDOM}s at 12:00:0${RANDOM:0:1} 0x7f00ab$RANDOM$RANDOM; false"),
    )
    assert (result.stop, warnings(api), result.stats.tool_calls) == ("loop", [4], 5)
    assert (work / "runs").read_text() == "\n" * 3


@pytest.mark.parametrize("length", [2, 3, 4, 5])
def test_a_cycle_is_caught_at_the_start_of_its_third_round(agent, api, length):
    assert run(agent, api, *[shell(f"echo {n}") for n in range(length)] * 8).stop == "loop"
    assert warnings(api)[0] == 2 * length + 1


def test_the_model_sees_a_warning_before_it_is_stopped(agent, api):
    assert run(agent, api, calls(*[shell("ls")] * 6), say("ok")).stop == "done" and warnings(api) == [4, 5, 6]


def test_a_model_that_heeds_the_warning_goes_on(agent, api):
    assert run(agent, api, *[shell("ls")] * 4, *[shell("pwd")] * 4, say("ok")).stop == "done" and warnings(api) == [
        4,
        8,
    ]


def test_polling_and_testing_between_edits_are_no_loops(agent, api):
    script = [shell("echo >> f; wc -l f")] * 8
    for n in range(15):
        script += [call("write_file", path=f"a{n}", content="x"), shell(f"mv a{n} b{n}"), shell("echo 1 failed")]
    agent.max_steps = 100
    assert run(agent, api, *script, say("ok")).stop == "done" and not warnings(api)


@pytest.mark.parametrize("passage", ["-", "I will check. ", " ".join(map(str, range(400))) + "\n"])
def test_an_endless_passage_is_cut_off(agent, api, passage):
    assert run(agent, api, say("Well. ", *[passage * (1 + 99 // len(passage))] * 200)).stop == "loop"
    assert len(agent.history) == 1


def test_similar_lines_and_a_wide_rule_are_no_loop(agent, api):
    paths = [f"{'/a/long/shared/prefix' * 8}/{n}.py\n" for n in range(40)]
    assert run(agent, api, say(*paths, "|" + "-" * 900 + "|", *["|---"] * 200)).stop == "done"


def test_the_step_limit(api, either):
    api.play(lambda request: shell(f"echo {request.size}"))
    done = cli(*either, "--json", "--yes", "--max-steps", 3, "go")
    result = events_of(done)[-1]
    assert (done.returncode, result["stop"], result["stats"]["hit_limit"], len(api.requests)) == (
        3,
        "max_steps",
        True,
        3,
    )


@pytest.mark.parametrize(("flags", "requests"), [(["--max-steps", 2], 4), ([], 10)])
def test_a_person_is_asked_whether_to_go_on_even_with_yes(terminal, api, flags, requests):
    api.play(shell("ls") if not flags else lambda request: shell(f"echo {request.size}"))
    screen = terminal("--yes", *flags, "go").answer("y", "[y/N]").see("Go on?", 2).answer("", "[y/N]")
    assert screen.exit_code() == 3 and len(api.requests) == requests
