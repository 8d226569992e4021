"""Starting a harness: `python -m fuzz.NAME DIR -max_total_time=600`.

DIR holds the corpus, and what follows it goes to libFuzzer. Any exception but a ConverterError is
a bug, and so is a hang or a runaway allocation.
"""

import atexit
import contextlib
import functools
import gc
import inspect
import random
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import converter
from converter.errors import ConverterError
from converter.frontends import source_for
from converter.ir.text import dump
from converter.options import parse_options

_FLAGS = ("-timeout=10", "-rss_limit_mb=2048", "-entropic_scale_per_exec_time=1")
_seen: set[int] = set()


@contextlib.contextmanager
def refusable_file(data: bytes, name: str) -> Iterator[Path]:
    """The input as a file in a folder of its own, for a block that may refuse it."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        path = Path(scratch, name)
        path.write_bytes(data)
        with contextlib.suppress(ConverterError):
            yield path


@contextlib.contextmanager
def refusable_model(graph: bytes, model: Path) -> Iterator[Path]:
    """A copy of a SavedModel with the input as its graph, for a block that may refuse it."""
    folder = Path(_scratch_with(model).name, "model")
    (folder / "saved_model.pb").write_bytes(graph)
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(ConverterError):
        yield folder


@functools.cache
def _scratch_with(model: Path) -> tempfile.TemporaryDirectory:
    scratch = tempfile.TemporaryDirectory()
    atexit.register(scratch.cleanup)
    shutil.copytree(model, Path(scratch.name, "model"), ignore=shutil.ignore_patterns("*.pbtxt"))
    return scratch


def is_new(meaning: object) -> bool:
    """Many inputs parse to what an earlier one did, and what follows the parser would repeat."""
    count = len(_seen)
    _seen.add(hash(repr(meaning)))
    return len(_seen) > count


def convert(path: Path, **options: object) -> None:
    """Lowers the model, and converts it unless an earlier input gave the same program."""
    parsed = parse_options(options)
    if is_new((dump(source_for(path, parsed).lower(parsed)), options)):
        converter.convert(path, path.with_name("converted.tflite"), **options)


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


def run(check: Callable[[bytes], None], seeds: Iterable[bytes], *guides: str) -> None:
    """The coverage of the packages named in `guides`, or else of all, steers the search."""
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
    prefixes = tuple(f"converter.{name}" for name in guides or [""])
    for function in filter(inspect.isfunction, gc.get_objects()):
        if function.__globals__.get("__name__", "").startswith(prefixes):
            atheris.instrument_func(function)
    gc.freeze()

    def mutator(data: bytes, most: int, seed: int) -> bytes:
        return mutated(data, random.Random(seed))[:most] if seed % 2 else atheris.Mutate(data, most)

    atheris.Setup([program, *_FLAGS, *arguments], check, custom_mutator=mutator)
    atheris.Fuzz()
