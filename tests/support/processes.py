"""Looks at processes through /proc."""

import contextlib
from pathlib import Path


def is_alive(pid):
    """A process that has ended counts as dead, even if nobody has collected its status."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def descendants(pid):
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):  # The thread has ended.
            children += map(int, listing.read_text().split())
    return [each for child in children if is_alive(child) for each in (child, *descendants(child))]
