"""What the package adds to agent.Gemini.

client.py sets up the SDK for Vertex and proxies, long_replies.py fetches a reply that comes in parts, and models.py has
the two models that a Session uses: through the SDK, and direct.
"""
