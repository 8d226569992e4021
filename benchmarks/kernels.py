"""Where LiteRT's time goes on models that bin/benchmark has built, by kind of kernel.

XNNPACK runs a whole graph as one op, so this samples its functions with Linux's `perf`.
"""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter
from benchmarks.zoo import SIGNATURE

_SECONDS = 2
# The first whose pattern is in a function's name.
_KINDS = {
    "Matrix products": "gemm",
    "Depthwise": "dwconv",
    "Elementwise and reductions": r"f32_(v|r)",
    "Copies": "mem(move|cpy)|copy|transpose|pad",
    "Other": "",
}


def _shares(call: Callable[[], object], record: Path) -> Counter[str]:
    words = ["perf", "record", "-qN", "-e", "cpu-clock", "-o", str(record), "-p", str(os.getpid())]
    with subprocess.Popen(words) as perf:
        deadline = time.process_time() + _SECONDS
        while time.process_time() < deadline:
            call()
        perf.send_signal(signal.SIGINT)
    words = ["perf", "script", "-i", str(record), "-F", "ip,sym"]
    samples = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()
    return Counter(next(x for x in _KINDS if re.search(_KINDS[x], name)) for name in samples)


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(folders: tuple[Path, ...]) -> None:
    click.echo(f"| Share of the time, % | {' | '.join(_KINDS)} |\n{'| --- ' * (len(_KINDS) + 1)}|")
    for folder in folders:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch) / "model.tflite"
            converter.convert(folder / "saved_model", file)
            runner = LiteRT(model_path=str(file), num_threads=1).get_signature_runner(SIGNATURE)
            call = partial(runner, **np.load(folder / "inputs" / "0.npz"))
            call()
            counts = _shares(call, Path(scratch) / "perf.data")
        cells = (f"{100 * counts[kind] / counts.total():.0f}" for kind in _KINDS)
        click.echo(f"| {folder.name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
