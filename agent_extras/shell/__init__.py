"""Judging a command line before it runs: whether it only reads, and whether its first words are allowed.

syntax.py parses it, and place.py follows its paths. reading.py has the table of programs that only read, with
the longer rules in searching.py, sed.py, git.py and system.py. prefixes.py and remembered.py serve `--allow` and `r`.
"""

from agent_extras.shell.prefixes import is_allowed, plain_words, prefixes_needed, prefixes_to_offer
from agent_extras.shell.reading import only_reads, variables_for
from agent_extras.shell.remembered import RememberedPrefixes

__all__ = [
    "RememberedPrefixes",
    "is_allowed",
    "only_reads",
    "plain_words",
    "prefixes_needed",
    "prefixes_to_offer",
    "variables_for",
]
