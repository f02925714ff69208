"""Confining commands with bubblewrap: for a whole session (--sandbox), or for one rehearsal (`p` at a question).

view.py says what a confined command sees, and bubblewrap.py finds the program and explains its failures.
confinement.py runs a session's commands. rehearsal.py runs one on an overlay, from which overlay.py reads its changes.
"""

from agent_extras.sandbox.confinement import INSTRUCTION, Sandbox
from agent_extras.sandbox.rehearsal import CannotRehearse, Rehearsal, rehearse

__all__ = ["INSTRUCTION", "CannotRehearse", "Rehearsal", "Sandbox", "rehearse"]
