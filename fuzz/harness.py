"""Starting a harness: `python -m fuzz.NAME DIR -max_total_time=600`.

DIR holds the corpus, and what follows it goes to libFuzzer. Any exception but a ConverterError is
a bug, and so is a hang or a runaway allocation.
"""

import contextlib
import gc
import inspect
import random
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from converter.errors import ConverterError

_LIMITS = ("-timeout=10", "-rss_limit_mb=2048")


@contextlib.contextmanager
def refusable_file(data: bytes, name: str) -> Iterator[Path]:
    """The input as a file in a folder of its own, for a block that may refuse it."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        path = Path(scratch, name)
        path.write_bytes(data)
        with contextlib.suppress(ConverterError):
            yield path


def pick(options, number):
    return options[number % len(options)]


def mutated(seed: bytes, draw: random.Random) -> bytes:
    data = bytearray(seed)
    for _ in range(draw.randint(1, 3)):
        at, other = (draw.randrange(len(data) or 1) for _ in range(2))
        small, any_byte = bytes([draw.randrange(8)]), draw.randbytes(1)
        copied = data[other : other + draw.randint(1, 8)]
        # Most formats have offsets, which only an edit in place leaves valid.
        data[at : at + 1] = draw.choice([small, small, any_byte, copied[:1], copied, b""])
    return bytes(data)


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
        # This imports what is imported late, so that it is instrumented too.
        check(seed)
    # Instrumenting the libraries too would take longer than a short run.
    for function in filter(inspect.isfunction, gc.get_objects()):
        if function.__globals__.get("__name__", "").startswith("converter."):
            atheris.instrument_func(function)

    def mutator(data: bytes, most: int, seed: int) -> bytes:
        return mutated(data, random.Random(seed))[:most] if seed % 2 else atheris.Mutate(data, most)

    atheris.Setup([program, *_LIMITS, *arguments], check, custom_mutator=mutator)
    atheris.Fuzz()
