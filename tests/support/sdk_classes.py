"""For each request and event the SDK defines a pydantic class anew, which is most of what a request costs.

The same arguments give the same class, so the tests let it keep them. A cold start has the SDK as it comes.
"""

import functools

import pydantic
from google.genai._gaos.utils import serializers


@functools.cache
def define(name, body, config):
    return pydantic.create_model(name, body=body, __config__=dict(config))


def keep():
    serializers.create_model = lambda name, body, __config__: define(name, body, tuple(__config__.items()))
