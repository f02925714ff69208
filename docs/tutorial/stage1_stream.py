"""Stage 1: a streamed reply."""

import sys
from typing import Any

from google import genai

if len(sys.argv) < 2:
    sys.exit(f'Put your key in GEMINI_API_KEY, and give a task: python {sys.argv[0]} "Say hello"')
client: Any = genai.Client(http_options={"api_version": "v1beta"})
for event in client.interactions.create(model="gemini-4-hydrogen", input=sys.argv[1], stream=True, store=False):
    if event.event_type == "step.delta" and event.delta.type == "text":
        print(event.delta.text, end="", flush=True)
