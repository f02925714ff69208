"""Undo, redo and diffs, for what commands changed as well as for edits.

service      the class Undo, which a session uses, and reports, which it gets back
recording    recorder -> claims -> calls -> snapshots -> scan -> listings, with coverage and outside for the rest
going back   history -> reversing or recovering -> restoring -> side_files and disk
showing      describing -> moves and changes
on disk      ledger -> tasks, trash, store and states, with pruning to prune them
the system   databases, open_files and spelling
"""

from agent_extras.undo.changes import FileDiff, diff_lines, some_of
from agent_extras.undo.reports import BeforeAndAfter, Coverage, FileVersion, Outcome, Recovery, TaskChanges
from agent_extras.undo.service import Undo

__all__ = [
    "BeforeAndAfter",
    "Coverage",
    "FileDiff",
    "FileVersion",
    "Outcome",
    "Recovery",
    "TaskChanges",
    "Undo",
    "diff_lines",
    "some_of",
]
