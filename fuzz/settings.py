"""Fuzz the readers of manifests, with every option's parser, and of recipes and baselines.

An input's first byte picks the reader, and the rest is its file.
"""

import json

from converter.batch.baseline import read_baseline
from converter.batch.manifest import manifest_jobs
from converter.quantize.recipe import read_recipe
from fuzz import harness

_READERS = [
    lambda path: manifest_jobs(path, path.parent / "out", {}),
    lambda path: read_recipe(path, None).to_toml(),
    lambda path: read_baseline([path]),
]
_MANIFESTS = [
    '[defaults]\nbatch-size = 2\n[[model]]\nmodel = "a/1"\nname = "b"\nexpect-failure = "x"',
    '[[model]]\nmodel = "a"\ninput-shape = ["x=1,?,3", "y=[2x2]"]\nstate = "h=g"\ntags = "a,b"',
    '[[model]]\nmodel = "a"\ninput-shape = {x = [1, -1]}\nruntime-version = "2.14"\nreport = "r"',
    '[[model]]\nmodel = "a"\nquantize = "int8"\ncalibration = ["k=p"]\nmin-sqnr = 2e1',
    '[[model]]\nmodel = "a"\nquantize = "int8"\ncalibration = {k = "p"}\ninput-type = "int8"',
    '[[model]]\nmodel = "a"\nmean = "1, 2"\nstd = [1.5]\nsample-rate = 16000\nc-array = "m.cc"',
]
_RECIPE = 'mode = "int8"\n[[rule]]\nname = "a/*"\nop = "ADD"\nmode = "float32"'


def seeds():
    tensor = {"name": "x", "dtype": "float32", "shape": [-1, 2]}
    report = {
        "signatures": [{"key": "k", "inputs": [tensor], "outputs": []}],
        "custom_ops": [],
        "size_bytes": 8,
        "quantization": {"outputs": [{"sqnr_db": 3.5}]},
    }
    baseline = json.dumps({"models": [{"name": "a", "report": report}]})
    texts = [*(f"\0{each}" for each in _MANIFESTS), f"\1{_RECIPE}", f"\2{baseline}"]
    return [text.encode() for text in texts]


def check(data):
    with harness.refusable_file(data[1:], "settings") as path:
        harness.pick(_READERS, sum(data[:1]))(path)


if __name__ == "__main__":
    harness.run(check, seeds())
