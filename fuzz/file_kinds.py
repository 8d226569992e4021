"""Fuzz telling what a file is. An input is a whole file."""

import io
import zipfile

from converter.frontends.kinds import kind_of
from fuzz import harness


def _zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "{}")
    return buffer.getvalue()


def seeds():
    return [
        *map(_zipped, ("config.json", "model/data.pkl", "x.npy")),
        b"\x1c\0\0\0TFL3",
        b"\x89HDF\r\n model_config",
        b"\xef\xbb\xbf # a graph\n node {",
        b"\n\x10\n\x01x\x12\x0bPlaceholder",
        b"\x18\0\0\0ML\xefR",
        b"\x08\x07\x12\x07pytorch",
        b'\x08\0\0\0\0\0\0\0{"w": 1}',
        b" <!DOCTYPE html>",
    ]


def check(data):
    with harness.refusable_file(data, "model") as path:
        kind_of(path)


if __name__ == "__main__":
    harness.run(check, seeds())
