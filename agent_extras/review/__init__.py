"""Keeping only what you choose: /review is hunks.py, and /commit is committing.py. Both stand on merging.py."""
