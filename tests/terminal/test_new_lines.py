def test_ctrl_j_and_shift_enter_start_a_new_line(terminal, api):
    terminal().at_prompt().keys("one\ntwo\x1b[13;2uthree\x1b[27;2;13~four\r").see("done ·")
    assert api.requests[0].body["input"][-1]["content"][0]["text"] == "one\ntwo\nthree\nfour"


def test_an_enter_that_is_typed_before_the_prompt_appears_still_sends(terminal, api):
    terminal().keys("early\r").see("done ·")
    assert "early" in api.requests[0].text
