"""Converting one model with both converters, and running the results."""

from __future__ import annotations

import compileall
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeAlias, TypeVar
from unittest.mock import patch

import numpy as np

import converter
from benchmarks import RSS_PER_MB
from benchmarks.zoo import SIGNATURE

Result = TypeVar("Result")
# By contender, then by measure. A contender that fails has no entry.
Figures: TypeAlias = "dict[str, dict[str, float]]"

OURS, REFERENCE, BUNDLED = "liteconvert", "TFLiteConverter", "bundled"
_MODULES = {OURS: "converter", REFERENCE: "benchmarks.reference"}
_RACE_SECONDS = 6
_LEAST_ROUNDS = 5


def isolated(function: Callable[[], Result]) -> Result:
    """Call in a new process, since a child's peak memory starts at that of its parent."""
    with (
        patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(function).result()


def measure(folder: Path, quantize: str | None, threads: int = 1) -> Figures:
    flags = ["--saved-model", str(folder / "saved_model"), "--signature", SIGNATURE]
    flags += ["--quantize", quantize] if quantize else []
    flags += ["--calibration", str(folder / "inputs")] if quantize == "int8" else []
    # As pip does. Compiling an edited checkout on each start would double a small model's time.
    compileall.compile_dir(converter.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        files = {who: Path(scratch) / who for who in _MODULES}
        costs = {who: conversion_cost(_MODULES[who], flags, file) for who, file in files.items()}
        written = {who: file for who, file in files.items() if costs[who]}
        results = isolated(partial(_run, folder, written, threads))
    return {who: costs.get(who, {}) | result for who, result in results.items()}


def conversion_cost(module: str, flags: list[str], out: Path) -> dict[str, float]:
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        words = [sys.executable, "-m", module, *flags, "--out", str(out)]
        child = subprocess.Popen(words, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if child.returncode:
            log.seek(0)
            print(f"{module} failed:\n{log.read()[-1000:]}", file=sys.stderr)
            return {}
    size = out.stat().st_size / 2**20
    return {"seconds": seconds, "peak_mb": usage.ru_maxrss / RSS_PER_MB, "file_mb": size}


def _run(folder: Path, files: dict[str, Path], threads: int) -> Figures:
    from ai_edge_litert.interpreter import Interpreter as LiteRT

    feed, expected = (dict(np.load(folder / name)) for name in ("inputs/0.npz", "expected.npz"))
    entrants = {who: (LiteRT, file) for who, file in files.items()}
    if OURS in files:
        entrants[BUNDLED] = (converter.Interpreter, files[OURS])
    calls, figures = {}, {}
    for who, (runtime, file) in entrants.items():
        try:
            interpreter = runtime(model_path=str(file), num_threads=threads)
            call = partial(interpreter.get_signature_runner(SIGNATURE), **feed)
            got = call()
        except (RuntimeError, ValueError) as error:
            print(f"the model of {who} does not run: {error}", file=sys.stderr)
            continue
        signal = sum(np.sum(np.square(want, dtype=float)) for want in expected.values())
        noise = sum(np.sum(np.square(got[key] - expected[key], dtype=float)) for key in expected)
        calls[who], figures[who] = call, {"sqnr_db": 10 * math.log10(signal / max(noise, 1e-30))}
    return {who: figures[who] | {"latency_ms": best} for who, best in race(calls).items()}


def race(
    calls: Mapping[str, Callable[[], object]], seconds: float = _RACE_SECONDS
) -> dict[str, float]:
    """The least CPU milliseconds of each. Taking turns exposes all to the same disturbances."""
    best = dict.fromkeys(calls, math.inf)
    deadline, rounds = time.perf_counter() + seconds, 0
    while calls and (rounds < _LEAST_ROUNDS or time.perf_counter() < deadline):
        rounds += 1
        for who, call in calls.items():
            start = time.process_time()
            call()
            best[who] = min(best[who], (time.process_time() - start) * 1000)
    return best
