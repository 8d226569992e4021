"""Converts many models, each in a process that it cannot take others down with."""
