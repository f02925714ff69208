"""Tests that cannot apply on Windows for a reason that on_windows.py cannot notice, and tests that only Wine fails.

Each entry is the start of a test's ID after its folder: a whole file, a function, or one of its cases.
"""

NOT_ON_WINDOWS = {
    "a file has no mode there": [
        "test_restoring.py::test_the_store_is_private",
    ],
    "every command asks there": [
        "test_undo_flags.py::test_a_task_that_only_reads_loads_nothing_that_records",
    ],
}

FAULTS_OF_WINE = {}
