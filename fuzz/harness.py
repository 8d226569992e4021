"""Starting a harness: `python -m fuzz.NAME DIR -max_total_time=600`.

DIR holds the corpus, and what follows it goes to libFuzzer. Any exception but a ConverterError is
a bug, and so is a hang or a runaway allocation.
"""

import gc
import inspect
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

_LIMITS = ("-timeout=10", "-rss_limit_mb=2048")


def run(check: Callable[[bytes], None], seeds: Iterable[bytes]) -> None:
    # Tests import the harnesses, and need no atheris for that.
    import atheris

    program, *arguments = sys.argv
    if not arguments or arguments[0].startswith("-"):
        sys.exit(__doc__)
    corpus = Path(arguments[0])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    # Instrumenting the libraries too would take longer than a short run.
    for function in filter(inspect.isfunction, gc.get_objects()):
        if function.__globals__.get("__name__", "").startswith("converter."):
            atheris.instrument_func(function)
    atheris.Setup([program, *_LIMITS, *arguments], check)
    atheris.Fuzz()
