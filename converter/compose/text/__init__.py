"""Strings as spans of one vector of bytes, and the ops and hashes on them.

All of it is integer arithmetic, which no quantizer or delegate rounds.
"""
