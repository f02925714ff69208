"""The pip of a stock Mac needs this file, and so gets to say what is wrong. The settings are in pyproject.toml."""

import sys

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("gemloop needs Python 3.11 or later. Get it from python.org, or with `uv run --extra all gemloop`.")

from setuptools import setup

setup()
