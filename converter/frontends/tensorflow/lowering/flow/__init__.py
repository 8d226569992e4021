"""Lowerings of constants, control flow, lists and state."""

from converter.frontends.tensorflow.lowering.flow import (
    arrays,
    basics,
    branches,
    lists,
    loops,
    modules,
    ragged,
    tables,
    training,
    variables,
)

__all__ = [
    "arrays",
    "basics",
    "branches",
    "lists",
    "loops",
    "modules",
    "ragged",
    "tables",
    "training",
    "variables",
]
