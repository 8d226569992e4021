"""Op versions, and the oldest runtime that loads them."""

from __future__ import annotations

from collections.abc import Iterable

from converter._schema.tflite import FIRST_RELEASES
from converter.ir import Node, Program
from converter.ir.graph import CUSTOM
from converter.ops import SPECS

# The first release of all, which is what a custom op or an empty graph needs.
_FIRST_RUNTIME = (1, 5, 0)


def version_of(node: Node) -> int:
    has_spec = node.op in SPECS and node.op != CUSTOM and not node.unsupported
    return SPECS[node.op].version(node) if has_spec else node.version


def runtime_for(op: str, version: int) -> tuple[int, ...]:
    """The first release with this version of the op, as (major, minor, patch).

    For a version newer than any on record, the answer is that of the newest.
    """
    if op not in FIRST_RELEASES:
        return _FIRST_RUNTIME
    release = FIRST_RELEASES[op][: max(version, 1)][-1]
    return (*map(int, release.split(".")), 0)[:3]


def newest_needed(versions: Iterable[tuple[str, int]]) -> tuple[int, ...]:
    """The first release that has all of these ops and versions."""
    return max((runtime_for(*each) for each in set(versions)), default=_FIRST_RUNTIME)


def oldest_runtime(program: Program) -> tuple[int, ...]:
    return newest_needed((node.op, version_of(node)) for node in program.nodes)


def release_text(release: Iterable[int]) -> str:
    return ".".join(map(str, release))
