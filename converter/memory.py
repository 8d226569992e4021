"""Keeping the memory of freed arrays for the next ones."""

from __future__ import annotations

import functools

# Just under the size beyond which glibc always maps a block anew.
_LARGEST_REUSED = 2**25 - 2**16


@functools.cache
def reuse_freed_blocks() -> None:
    """Spare the page faults of large temporaries, which cost more than a pass over them.

    glibc gives every freed block back to the system unless it has seen a larger one freed.
    This one is never touched, so it takes no memory.
    """
    bytes(_LARGEST_REUSED)
