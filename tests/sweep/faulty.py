"""Runtimes that fail on purpose, in a module that a child process can import."""

import os


def aborts(path, calls):
    os.abort()


def raises(path, calls):
    raise RuntimeError("no kernel")


def echoes(path, calls):
    return calls
