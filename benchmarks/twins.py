"""A network from JAX beside the same one from TensorFlow, as ratios of the first to the second.

python -m benchmarks.twins FROM_JAX FROM_TENSORFLOW INPUTS.npz
"""

from __future__ import annotations

import resource
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import conversion_cost, race
from benchmarks.zoo import SIGNATURE


def _cost(model: str, out: Path) -> dict[str, float]:
    """In CPU seconds, which other work on the machine changes less."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    cost = conversion_cost("converter", ["--model", model], out) or sys.exit(1)
    return cost | {"seconds": spent() - before}


def main(from_jax: str, from_tensorflow: str, inputs: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        models = {"jax": from_jax, "tensorflow": from_tensorflow}
        costs = {name: _cost(model, Path(scratch, name)) for name, model in models.items()}
        # Only now, since a child's peak memory starts at that of its parent.
        from ai_edge_litert.interpreter import Interpreter

        feed, calls = dict(np.load(inputs)), {}
        for name in models:
            interpreter = Interpreter(model_path=str(Path(scratch, name)), num_threads=1)
            calls[name] = partial(interpreter.get_signature_runner(SIGNATURE), **feed)
        for name, best in race(calls).items():
            costs[name]["latency_ms"] = best
    for measure, figure in costs["jax"].items():
        print(f"{measure:12}{figure / costs['tensorflow'][measure]:.2f}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
