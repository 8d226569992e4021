"""Flatbuffers from any tool, read as programs that the later stages may rewrite."""
