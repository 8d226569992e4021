"""The long form: `python -m tests.differential --seeds 0:100 [PATTERN ...]`."""

import argparse
import fnmatch
import os
import sys
import tempfile
import traceback
from pathlib import Path

from tests.differential.draw import CASES
from tests.differential.harness import all_cases, trial


def _faults(name, seed, keep):
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return trial(name, seed, keep / f"{name}_{seed}" if keep else Path(scratch))
        except Exception:
            return [traceback.format_exc(limit=-3)]


def _matches(name, pattern):
    return any(fnmatch.fnmatchcase(word, pattern) for word in (name, CASES[name].family))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs for cases or their files")
    parser.add_argument("--seeds", default="0:20", help="FIRST:STOP")
    parser.add_argument("--most", type=int, default=2, help="failing seeds at which a case stops")
    parser.add_argument("--keep", type=Path, help="a new folder for the models")
    arguments = parser.parse_args()
    # As in the test suite, the answers come from TensorFlow's own kernels.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    trials = failures = 0
    for name in all_cases():
        if not any(_matches(name, pattern) for pattern in arguments.patterns):
            continue
        allowed = failures + arguments.most
        for seed in range(*map(int, arguments.seeds.split(":"))):
            faults = _faults(name, seed, arguments.keep)
            for fault in faults:
                print(f"{name} seed {seed}: {fault}", flush=True)
            trials, failures = trials + 1, failures + bool(faults)
            if failures == allowed:
                break
    print(f"{trials - failures} of {trials} trials passed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
