"""Confining commands with bubblewrap: for a whole session (--sandbox), or for one preview (`p` at a question).

view.py says what a confined command sees, and bubblewrap.py finds the program and explains its failures.
confinement.py runs a session's commands. preview.py runs one on an overlay, from which overlay.py reads its changes.
"""

from agent_extras.sandbox.confinement import INSTRUCTION, Sandbox
from agent_extras.sandbox.preview import CannotPreview, Preview, run_preview

__all__ = ["INSTRUCTION", "CannotPreview", "Preview", "Sandbox", "run_preview"]
