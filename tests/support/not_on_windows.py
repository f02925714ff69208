"""Tests that cannot apply on Windows for a reason that on_windows.py cannot notice.

Each entry is the start of a test's ID after its folder: a whole file, a function, or one of its cases.
"""

NOT_ON_WINDOWS = {
    "a file has no mode there": [
        "test_restoring.py::test_the_store_is_private",
    ],
    "no name of a file can hold such bytes there": [
        "test_receipt.py::test_a_files_name_cannot_pass",
        "test_library.py::test_a_wrong_call_tells_the_model_what_to_do[reply5-null]",
    ],
    "a name means the same with a dot at its end there": [
        "test_kinds.py::test_a_mention_is_found_as_people_type_it[see @a",
    ],
    "a folder that a process is in cannot be removed or renamed there": [
        "test_rewind_files.py::test_tasks_that_were_done_in_another_folder",
        "test_run_command.py::test_a_workspace_that_vanishes",
    ],
    "its commands need more than the small shell": [
        "test_mcp_servers.py::test_servers_that_are_silent_missing",
        "test_released.py::test_an_extra_in_a_one_shot",
        "test_released.py::test_of_the_workspace",
        "test_run_command.py::test_a_timeout_leaves_no_process",
    ],
    "a prefix allows no chain of commands there": [
        "test_settings.py::test_allow_is_checked_for_every_part_of_a_chain",
        "test_prefixes.py::test_every_part_must_be_allowed",
        "test_permissions.py::test_an_unattended_refusal_names_the_command",
    ],
    "the tutorial is for Linux and macOS": [
        "test_tutorial.py",
    ],
    "every command asks there": [
        "test_undo_flags.py::test_a_task_that_only_reads_loads_nothing_that_records",
    ],
}
