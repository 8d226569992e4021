"""Checks a flatbuffer: its structure, its signatures, and its answers against a reference."""
