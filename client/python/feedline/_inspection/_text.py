"""Users' text on its way to a terminal or a caption."""

from __future__ import annotations


def printable(text: str) -> str:
    """Escapes what would command a terminal or reorder text, and bytes that were not UTF-8."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
