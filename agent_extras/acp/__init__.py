"""--acp: gemloop in an editor, by the Agent Client Protocol.

app.py starts it, wire.py carries the messages, and server.py answers each request. Every conversation is a Chat: a
Session on a thread of its own, whose front end is an Editor.
"""
