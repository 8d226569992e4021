"""Loops for lowerings."""

from converter.rewrite.control import while_loop

__all__ = ["while_loop"]
