"""--base-url: any OpenAI-compatible endpoint in Gemini's place.

Only the model is replaced. The history keeps its one format, and is translated for each request.

a try:  model.py posts what messages.py makes of the history; chunks.py reads the reply; errors.py says what failed
"""

from agent_extras.models.openai_compatible.model import OpenAICompatible

__all__ = ["OpenAICompatible"]
