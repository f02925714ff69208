"""Undo, redo and diffs, for what commands changed as well as for edits.

service      the class Undo, which a session uses, and reports, which it gets back
recording    recorder -> calls -> snapshots -> scan, with coverage and outside for what is not covered
going back   history -> reversing -> restoring -> disk
showing      describing -> changes
on disk      ledger -> tasks, store and states, with pruning to prune them
"""

from agent_extras.undo.changes import FileDiff, diff_lines, some_of
from agent_extras.undo.reports import BeforeAndAfter, Coverage, FileVersion, Outcome, TaskChanges
from agent_extras.undo.service import Undo

__all__ = [
    "BeforeAndAfter",
    "Coverage",
    "FileDiff",
    "FileVersion",
    "Outcome",
    "TaskChanges",
    "Undo",
    "diff_lines",
    "some_of",
]
