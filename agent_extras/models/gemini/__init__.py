"""What the package adds to agent.Gemini.

client.py        where Gemini is, and how the SDK is set up for Vertex and proxies
models.py        the two models that a Session uses: through the SDK, and direct
long_replies.py  a reply that comes in parts
flex.py          a request at the cheaper tier
checkpoints.py   a stream that breaks off late
wire.py          one request and its stream
"""
