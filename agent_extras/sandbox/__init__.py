"""Confining commands with bubblewrap: for a whole session (--sandbox), or for one run that changes nothing.

view.py says what a confined command sees, and bubblewrap.py finds the program and explains its failures.
confinement.py runs a session's commands, with ports.py, private_tmp.py and git_index.py.
throwaway.py runs one command on an overlay, whose layers overlay.py fills and reads, for the preview and the check.
"""

from agent_extras.sandbox.confinement import INSTRUCTION, Sandbox
from agent_extras.sandbox.preview import CannotPreview, Preview, run_preview

__all__ = ["INSTRUCTION", "CannotPreview", "Preview", "Sandbox", "run_preview"]
