"""Bytes as text, in any encoding."""

from tools import Document, decode

__all__ = ["Document", "decode"]
