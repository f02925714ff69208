"""Skills and custom commands: prompts kept in files. A person calls either by name; the model also chooses skills."""

from agent_extras.skills.finding import describe_skills, find_skills
from agent_extras.skills.skill import Skill
from agent_extras.skills.templates import Prompt

__all__ = ["Prompt", "Skill", "describe_skills", "find_skills"]
