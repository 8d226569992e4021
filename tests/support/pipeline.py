"""Sending a program that was built by hand through the real stages."""

from converter.frontends.source import Source
from converter.ir.verify import verify
from converter.pipeline import build


class _Ready(Source):
    noun, judge, files = "sketch", "the test", ()

    def __init__(self, program):
        self._program = program

    def lower(self, options):
        return self._program

    def outline(self, options):
        raise AssertionError("only validation asks for an outline")


def built(program, options):
    """The stages change `program` itself."""
    result = build(_Ready(program), options)
    verify(result.program)
    return result
