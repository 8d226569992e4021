"""Deciding what becomes of each node."""
