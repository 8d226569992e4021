"""Lowerings of constants, control flow, lists and state."""
