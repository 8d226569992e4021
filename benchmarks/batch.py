"""A batch of small models against one command for each: python -m benchmarks.batch [COUNT]"""

from __future__ import annotations

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import RSS_PER_MB

_TESTDATA = Path(__file__).resolve().parents[1] / "testdata"
_COUNT = 200


class Cost(NamedTuple):
    seconds: float
    # Of the largest process.
    peak_mb: float


def _run(*words: str | Path) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "converter", *words, "--quiet"])
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit(f"this command failed: {child.args!r}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / RSS_PER_MB)


def _copies(root: Path, count: int) -> list[Path]:
    models = itertools.cycle(sorted(_TESTDATA.glob("*/saved_model")))
    return [shutil.copytree(next(models), root / f"model{number}") for number in range(count)]


def measure(count: int, scratch: Path) -> dict[str, Cost]:
    models = _copies(scratch / "all", count)
    _copies(scratch / "few", count // 10 or 1)
    alone = [_run("--saved-model", x, "--out", scratch / f"{x.name}.tflite") for x in models]
    batch: list[str | Path] = ["batch", scratch / "all", "--out-dir", scratch / "out"]
    costs = {
        "One command for each model": Cost(
            sum(x.seconds for x in alone), max(x.peak_mb for x in alone)
        ),
        "Batch": _run(*batch),
        "Batch, unchanged rerun": _run(*batch),
        "Batch, `--jobs 1`": _run(*batch, "--force", "--jobs", "1"),
        "Batch of a tenth as many": _run("batch", scratch / "few", "--out-dir", scratch / "less"),
    }
    for file in (scratch / "out").glob("*.tflite"):
        if file.read_bytes() != (scratch / file.name).read_bytes():
            sys.exit(f"the batch gave other bytes for {file.name}")
    return costs


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        costs = measure(int(sys.argv[1]) if sys.argv[1:] else _COUNT, Path(scratch))
    longest = max(cost.seconds for cost in costs.values())
    print("| Run | Seconds | Share | Peak MB |\n| --- | ---: | ---: | ---: |")
    for name, cost in costs.items():
        print(
            f"| {name} | {cost.seconds:.1f} | {cost.seconds / longest:.1%} | {cost.peak_mb:.0f} |"
        )


if __name__ == "__main__":
    main()
