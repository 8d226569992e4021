"""Fuzz the reader of recorded calls.

An input's first byte says whether the rest is the whole file, or pieces that each hold the name and
the content of an entry. Those get valid checksums, so that mutations reach the code behind them.
"""

import io
import zipfile

import numpy as np

from converter.validation.recording import open_recording
from fuzz import harness

WHOLE_FILE, ENTRIES = b"\0", b"\1"
# No array of the seeds holds these.
_NEXT_ENTRY, _CONTENT = b"\xff\xfe", b"\xff\xfd"
_RECORDINGS = [
    {"0/s/in/x": np.ones((2, 3), ">f4", order="F"), "0/s/out/y": np.int32(1)},
    {"0/a/b/in/": np.zeros(0), "1/s/in/x": np.array(["caf\xe9"]), "1/s/out/y": np.array([b"a"])},
]


def _written(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


def _zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        pairs = (entry.partition(_CONTENT) for entry in entries.split(_NEXT_ENTRY))
        for name, _, content in pairs:
            archive.writestr(zipfile.ZipInfo(name.decode(errors="replace")), content)
    return buffer.getvalue()


def seeds():
    for arrays in _RECORDINGS:
        yield WHOLE_FILE + _written(np.savez_compressed, **arrays)
        entries = (
            f"{key}.npy".encode() + _CONTENT + _written(np.save, arrays[key]) for key in arrays
        )
        yield ENTRIES + _NEXT_ENTRY.join(entries)


def check(data):
    with harness.refusable_file(data[1:], "calls.npz") as path:
        if data[:1] == ENTRIES:
            path.write_bytes(_zipped(data[1:]))
        with open_recording(path) as calls:
            for each in calls:
                assert each.call.inputs.keys() == each.inputs.keys()
                assert each.answer.keys() == each.outputs.keys()


if __name__ == "__main__":
    harness.run(check, seeds(), "validation.recording", "samples.stored")
