"""Diffs that stay quick on large files."""

from tools import unified_diff

__all__ = ["unified_diff"]
