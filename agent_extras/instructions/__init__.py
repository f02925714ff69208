"""What the model is told beyond the fixed system instruction: its situation, and the user's and project's rules."""

from agent_extras.instructions.files import read_personal, read_project
from agent_extras.instructions.subfolders import FolderInstructions

__all__ = ["FolderInstructions", "read_personal", "read_project"]
