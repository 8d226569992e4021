"""Fuzz the readers of jax.export's container and of StableHLO's bytecode, and all that follows.

An input is a whole export.
"""

from fuzz import harness
from tests.stablehlo.exports import trial, trial_names

# Larger exports take many times as long, and mostly repeat the ops of these.
_MOST_BYTES = 2000


def seeds():
    exports = (trial(name).export for name in trial_names())
    return [export for export in exports if len(export) <= _MOST_BYTES]


def check(data):
    with harness.refusable_file(data, "model.jax") as path:
        harness.convert(path)


if __name__ == "__main__":
    harness.run(check, seeds(), "frontends.stablehlo")
