"""Convert drawn models, and report each file that is wrong on a runtime that it is meant for."""

import argparse
import fnmatch
import itertools
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.differential import optional
from tests.differential.draw import CASES
from tests.differential.harness import Trial, all_cases
from tests.differential.twists import TWISTS
from tests.sweep.plans import plan
from tests.sweep.shrinking import shrink
from tests.sweep.workers import run_in_worker

_COMMAND = "python -m tests.sweep"


def _parse():
    parser = argparse.ArgumentParser(_COMMAND, description=__doc__)
    add, twists = parser.add_argument, {"nargs": "*", "choices": TWISTS, "metavar": "TWIST"}
    add("patterns", nargs="*", default=["*"], help="globs for cases or their files")
    add("--seeds", default="0:200", help="FIRST:STOP; each seed is one trial")
    add("--only", **twists, default=TWISTS, help=f"draw no others of: {' '.join(TWISTS)}")
    add("--without", **twists, default=[], help="never draw these")
    add("--always", **twists, help="give each trial these, where they fit")
    add("--replay", nargs="+", type=Trial.parse, metavar="TRIAL", help="run these instead")
    add("--shrink", type=int, metavar="RUNS", help="spent on each finding: 60, or 0 in a replay")
    add("--gpu", action="store_true", help="also run on LiteRT's GPU accelerator")
    add("--old", metavar="PYTHON", help="also run on the tflite-runtime of this Python")
    add("--web", metavar="FOLDER", help="also run on the LiteRT.js that npm installed here")
    add("--jobs", type=int, default=1)
    add("--keep", type=Path, help="a folder for the models of findings")
    add("--verbose", action="store_true", help="also list the trials that are no findings")
    return parser.parse_args()


def _trials(arguments):
    names = [
        name
        for name in all_cases()
        for words in [itertools.product((name, CASES[name].family), arguments.patterns)]
        if any(itertools.starmap(fnmatch.fnmatchcase, words))
    ]
    if not names:
        sys.exit(f"no case matches {' '.join(arguments.patterns)}")
    allowed = set(arguments.only) - set(arguments.without)
    for seed in range(*map(int, arguments.seeds.split(":"))):
        yield plan(seed, names, allowed, arguments.always)


def _describe(outcome):
    places = {}
    for where, why in outcome.faults.items():
        places.setdefault(why, []).append(where)
    lines = [f"{outcome.verdict}: {_COMMAND} --replay {outcome.trial}", outcome.note]
    return "\n    ".join(lines + [f"{', '.join(where)}: {why}" for why, where in places.items()])


def main():
    arguments = _parse()
    # As in the test suite, the answers come from TensorFlow's own kernels.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    optional.switch_on(arguments.gpu, arguments.old, arguments.web)
    runs = (0 if arguments.replay else 60) if arguments.shrink is None else arguments.shrink

    def examine(trial):
        outcome = run_in_worker(trial)
        if outcome.faults:
            outcome = shrink(outcome, run_in_worker, runs)
        if arguments.keep and (outcome.faults or arguments.replay):
            run_in_worker(outcome.trial, arguments.keep)
        return outcome

    verdicts = Counter()
    with ThreadPoolExecutor(arguments.jobs) as threads:
        for outcome in threads.map(examine, arguments.replay or _trials(arguments)):
            verdicts[outcome.verdict] += 1
            if outcome.faults or arguments.verbose:
                print(_describe(outcome), flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return bool(verdicts["wrong"])


if __name__ == "__main__":
    sys.exit(main())
