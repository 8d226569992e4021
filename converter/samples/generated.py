"""Seeded random inputs, tried on the bundled interpreter until the model accepts them."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Node, Program, Signature, Type, Value
from converter.ir.types import STRING
from converter.ops import Trait, has_trait
from converter.runtime.executor import Executor
from converter.samples.indices import index_bound
from converter.samples.sentences import texts, words
from converter.tflite.text import to_bytes

_LENGTHS = (5, 8, 16, 32, 64, 96, 128, 224, 256, 512, 1024, 4096, 16384)
# Of one call's inputs: at all, while searching, and as a multiple of the first call's.
_MOST_ELEMENTS = 2**27
_MOST_SEARCHED_ELEMENTS = 2**22
_MOST_GROWTH = 32
_MOST_TENSOR_BYTES = 2**27
# A trial that runs more nodes is in a loop that these inputs may never end.
_MOST_STEPS = 300_000

# One for each input.
_Shapes = tuple[tuple[int, ...], ...]


class _Sizes(NamedTuple):
    """Sizes for dynamic dimensions: the first, and `length + stagger * axis` for the others."""

    first: int
    length: int
    stagger: int = 0

    def of(self, type: Type) -> tuple[int, ...]:
        return tuple(
            size if size >= 0 else self.length + self.stagger * axis if axis else self.first
            for axis, size in enumerate((-1, -1) if type.sizes is None else type.sizes)
        )


class _Style(NamedTuple):
    """Values for inputs. Integers that index a table span it unless `integers` says otherwise."""

    is_positive: bool
    integers: range | None = None


# From the most telling to the most widely accepted.
_STYLES = (_Style(False), _Style(True))
# Integers may have to be ordered, as the ends of a slice are, so they get several draws.
_INTEGER_STYLES = (*_STYLES * 4, _Style(True, range(1, 2)), _Style(True, range(1)))


def random_calls(signature: Signature, seed: int = 0) -> list[dict[str, Array]]:
    """Two calls, which differ in each dynamic dimension as far as the model allows.

    Where no trial succeeds, the calls are the first guess, and running them shows the cause.
    """
    search = _Search(signature, seed)
    first = search.call(batch=1)
    calls = [first, search.call(batch=3, earlier=first)]
    keys = [port.key for port in signature.inputs]
    return [dict(zip(keys, arrays, strict=True)) for arrays in calls]


class _Search:
    def __init__(self, signature: Signature, seed: int) -> None:
        self._program = Program()
        self._program.signatures = [signature]
        self._graph = signature.graph
        self._random = np.random.default_rng(seed)
        self._executor = Executor(self._program, observe=self._watch)
        pairs = list(zip(signature.inputs, self._graph.inputs, strict=True))
        self._texts = {value for port, value in pairs if port.is_text}
        self._steps = self._count = 0
        # The bytes of the largest tensor that inputs of so many elements have led to.
        self._peaks: dict[int, int] = {}
        self._masks = {value for port, value in pairs if "mask" in port.key.lower()}

    def call(self, batch: int, earlier: Sequence[Array] = ()) -> list[Array]:
        candidates = self._shapes(batch)
        if earlier:
            known = tuple(array.shape for array in earlier)
            near = [each for each in candidates if _count(each) <= _MOST_GROWTH * _count(known)]
            candidates = sorted([*near, known], key=lambda shapes: _shared_sizes(shapes, known))
        with suppress(ConverterError):
            self._executor.prepare()
            for shapes in candidates:
                if self._is_affordable(shapes) and (arrays := self._accepted(shapes)) is not None:
                    return arrays
        return self._draw(candidates[0], _STYLES[0])

    def _shapes(self, batch: int) -> list[_Shapes]:
        """Each way to size the inputs that is worth a trial, roughly the smallest first."""
        inputs = self._graph.inputs
        first, *others = dict.fromkeys(
            tuple(sizes.of(value.type) for value in inputs) for sizes in self._sizes(batch)
        )
        if _count(first) > _MOST_ELEMENTS:
            raise ConverterError("its inputs are too large to make up", "Give them with --inputs.")
        most = max(_MOST_SEARCHED_ELEMENTS, _count(first))
        return [first, *(each for each in others if _count(each) <= most)]

    def _sizes(self, batch: int) -> Iterator[_Sizes]:
        # A dynamic dimension may have to match a fixed one, or a multiple of it.
        operands = (value for node in self._graph.nodes for value in node.operands)
        fixed = {size for value in operands for size in value.type.sizes or () if size > 0}
        for length in (*_LENGTHS[:9], *sorted(fixed)[:16], *_LENGTHS[9:]):
            yield from (_Sizes(batch, length, 1), _Sizes(batch, length), _Sizes(length, length))
            yield _Sizes(1, length)

    def _is_affordable(self, shapes: _Shapes) -> bool:
        """A damaged model fails at every size, while its tensors may grow as the size squared."""
        count = _count(shapes)
        tried = max((each for each in self._peaks if 0 < each <= count), default=0)
        return not tried or self._peaks[tried] * (count / tried) ** 2 <= _MOST_TENSOR_BYTES

    def _accepted(self, shapes: _Shapes) -> list[Array] | None:
        """Inputs of these shapes on which the model runs, if possible to telling results."""
        fallback, self._count = None, _count(shapes)
        has_integers = any(value.dtype.kind in "iu" for value in self._graph.inputs)
        for style in _INTEGER_STYLES if has_integers else _STYLES:
            arrays, self._steps = self._draw(shapes, style), 0
            with suppress(ConverterError):
                results = self._executor.run(self._graph, arrays)
                if all(map(_is_telling, results)):
                    return arrays
                fallback = fallback or arrays
        return fallback

    def _watch(self, node: Node, _: object, outputs: Sequence[Array]) -> None:
        self._steps += 1
        if any(not x.constant for x in node.operands):
            sizes = (array.nbytes for array in outputs)
            self._peaks[self._count] = max([self._peaks.get(self._count, 0), *sizes])
        is_empty = outputs and not outputs[0].size and not node.subgraphs
        if self._steps > _MOST_STEPS or (is_empty and has_trait(node, Trait.AFFINE | Trait.POOL)):
            raise ConverterError("these inputs exercise nothing")

    def _draw(self, shapes: _Shapes, style: _Style) -> list[Array]:
        pairs = zip(self._graph.inputs, shapes, strict=True)
        return [np.asarray(self._values(x, shape, style), x.dtype) for x, shape in pairs]

    def _values(self, value: Value, shape: tuple[int, ...], style: _Style) -> Array:
        random, kind = self._random, value.dtype.kind
        if value.dtype == STRING:
            return random.choice(words(self._program), (*shape, 1))[..., 0]
        if value in self._texts:
            made = texts(random, words(self._program), shape[:-1], only_digits=style.is_positive)
            width = value.type.sizes[-1] if value.type.sizes else -1
            return to_bytes("", made.astype(f"S{width}") if width > 0 else made, value.type)
        if kind == "b" or (value in self._masks and not value.type.quantization):
            flags = np.asarray(random.random(shape) < 0.7)
            if shape:
                flags[..., :1] = True  # A row that is masked entirely has no defined result.
            return flags
        if kind in "iu":
            span = style.integers or _integers(value)
            return random.integers(span.start, span.stop, shape)
        if kind not in "fc":
            raise ConverterError(f"an input of the type {value.type} cannot be made up")
        real = random.uniform(0.1, 1, shape) if style.is_positive else random.standard_normal(shape)
        return real + 1j * random.standard_normal(shape) if kind == "c" else real


def _integers(value: Value) -> range:
    limits = np.iinfo(value.dtype)
    if not value.type.quantization and (bound := index_bound(value)):
        return range(min(bound, limits.max))
    if value.type.quantization or limits.bits == 8:
        return range(max(limits.min, -(2**15)), min(limits.max, 2**15) + 1)
    # Small and positive suits counts, sizes and divisors.
    return range(1, 5)


def _is_telling(result: Array) -> bool:
    return bool(result.size and (result.dtype.kind != "f" or np.isfinite(result).all()))


def _count(shapes: _Shapes) -> int:
    return sum(map(math.prod, shapes))


def _shared_sizes(shapes: _Shapes, others: _Shapes) -> int:
    return sum(map(operator.eq, itertools.chain(*shapes), itertools.chain(*others)))
