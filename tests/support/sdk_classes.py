"""For each request and event the SDK defines a pydantic class anew, which is most of what a request costs.

The same arguments give the same class, so the tests let it keep them. A cold start has the SDK as it comes.
"""

import functools

import pydantic


@functools.cache
def define(name, body, config):
    return pydantic.create_model(name, body=body, __config__=dict(config))


def keep():
    from google.genai._gaos.utils import serializers  # private: if it moves, GEMLOOP_COLD=1 still works

    serializers.create_model = lambda name, body, __config__: define(name, body, tuple(__config__.items()))
