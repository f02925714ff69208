"""Every conversation is saved as it happens, and can be resumed, rewound, replayed and exported.

Start with conversation.py. docs/conversations.md describes the file.
"""

from agent_extras.conversations.conversation import Conversation, Resumed
from agent_extras.conversations.listing import Summary, list_saved
from agent_extras.conversations.timeline import Rewound, Task

__all__ = ["Conversation", "Resumed", "Rewound", "Summary", "Task", "list_saved"]
