"""What a case is written with: the registry of cases, and the seeded source of their choices.

A case is a function `(d: Draw) -> tensor or list of tensors`. It runs inside a TensorFlow graph,
and the tensors that it gets from `d` become the model's inputs or constants.
"""

import functools
import importlib
import math
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

CASES = {}
# Ops that no case can draw, each with the test file that covers it.
TESTED_ELSEWHERE = {
    "XlaSharding": "tests/stablehlo/test_source.py",
    "XlaCallModule": "tests/end_to_end/test_models.py",
}
# What each of these twists mixes into floats that may have any value.
EDGES = {
    "zeros": (0.0, -0.0),
    "infinite": (np.inf, -np.inf),
    "nan": (np.nan, *np.array([2**31 - 1, -1], np.int32).view(np.float32)),
    "huge": (-1e9, -1e30, 3e29),
}
# Sizes just off those by which kernels pack and tile their data.
WIDTHS = (5, 7, 9, 15, 17, 25, 31, 32, 33, 64, 65, 129, 257)
_RESIZING = {"resized", "traded", "emptied"}


class Case(NamedTuple):
    # The name of its file.
    family: str
    build: Callable
    # Who runs `build`, saves the model and gives the answers: see judges.py. None is TensorFlow.
    judge: Callable | None


class _Deferred:
    """Part of TensorFlow, which is imported only once a case runs."""

    def __init__(self, find):
        self._find = find

    def __getattr__(self, name):
        return getattr(self._find(importlib.import_module("tensorflow")), name)


tf = _Deferred(lambda module: module)
raw = _Deferred(lambda module: module.raw_ops)


class _TensorFlow:
    @staticmethod
    def constant(array):
        return tf.constant(array)

    @staticmethod
    def input(name, array, sizes):
        """What describes the input, and what the case computes with."""
        kind = tf.string if array.dtype.kind in "OS" else array.dtype
        return [tf.compat.v1.placeholder(kind, sizes, name)] * 2


def case(function=None, *, judge=None):
    """Register a case under its function's name."""
    if function is None:
        return functools.partial(case, judge=judge)
    _register(function.__name__, judge, function)
    return function


def cases(names, *, judge=None):
    """Register `function(d, name)` once for each of these names, which have spaces between them."""

    def register(function):
        for name in names.split():
            _register(name, judge, function, name)
        return function

    return register


def _register(name, judge, function, *arguments):
    assert name not in CASES, f"two cases are called {name}"
    family = function.__module__.rpartition(".")[2]
    CASES[name] = Case(family, lambda d: function(d, *arguments), judge)


def call(op, *inputs, **attributes):
    """A raw op, by name and with its inputs by position."""
    return getattr(raw, op).__wrapped__(*inputs, **attributes)


class Draw:
    """The choices of one case under one seed.

    Each method that makes a tensor takes `constant` and `dynamic`: True, False, or by default a
    draw. `dynamic` may also list the axes that are allowed to be unknown to the converter.

    `twists` bend the shapes and values beyond what the case asks for. `replayed` takes the place of
    the choices, which is how a finding is shrunk: 0 is always the simplest one.
    """

    def __init__(self, name, seed, attempt, twists=(), replayed=None):
        self.rng = np.random.default_rng([zlib.crc32(name.encode()), seed, attempt])
        self.twists = twists
        self.choices = []
        self._replayed = None if replayed is None else iter(replayed)
        # Each placeholder, with the function that draws its value for a call.
        self.inputs = {}
        # Makes the tensors. A judge may put another in its place.
        self.framework = _TensorFlow
        self.calls = 2
        # A float may be off by tolerance * (its size + floor). The default floor is the RMS.
        self.tolerance = 1e-4
        self.floor = None
        # A pattern for the refusal that the converter must give for this draw, if any.
        self.refusal = None
        # Few of LiteRT's kernels take strings, so such a draw may be refused for that.
        self.has_strings = False
        # Keywords for `converter.convert`.
        self.options = {}
        # The SQNR in dB that a quantized file must reach, whatever its report says.
        self.least_sqnr = -np.inf
        # If set, a draw whose answers hang on the last bits of its inputs is replaced by another.
        self.may_be_unstable = "wide" in twists or "huge" in twists
        # Cleared where the inputs' sizes must suit each other, and the judge does not check that.
        self.is_resizable = True
        # An input grows by repeating its rows. Cleared where they must be distinct.
        self.may_grow = True
        self._hides_sizes = self.chance(0.4) or not _RESIZING.isdisjoint(twists)

    def _choose(self, drawn, most):
        chosen = int(drawn) if self._replayed is None else min(next(self._replayed, 0), most)
        self.choices.append(chosen)
        return chosen

    def chance(self, probability=0.5):
        return bool(self._choose(self.rng.random() < probability, int(probability > 0)))

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def integer(self, low, high):
        """Both ends included."""
        return int(low + self._choose(self.rng.integers(low, high + 1) - low, high - low))

    def dtype(self, names):
        """One of these names, the first as often as all others together."""
        first, *_ = options = names.split()
        return np.dtype(first if self.chance() else self.choice(*options))

    def shape(self, rank=(0, 4), low=1, high=4, empty=0.0):
        """`rank` is a number or a range. `empty` is the chance that one dimension is 0."""
        rank = rank if isinstance(rank, int) else self.integer(*rank)
        sizes = [self.integer(low, high) for _ in range(rank)]
        if sizes and "wide" in self.twists and math.prod(sizes) < 100 and self.chance():
            sizes[self.axis(rank)] = self.choice(*WIDTHS)
        if sizes and self.chance(0.5 if "empty" in self.twists and low == 1 else empty):
            sizes[self.integer(0, rank - 1)] = 0
        return sizes

    def broadcastable(self, shape):
        """A shape that broadcasts to this one."""
        if self.chance(0.3):
            return list(shape)
        return [1 if self.chance(0.3) else n for n in shape[self.integer(0, len(shape)) :]]

    def axis(self, rank):
        return self.integer(-rank, rank - 1)

    def axes(self, rank):
        """Distinct axes in any order, some of them negative."""
        chosen = self.rng.permutation(rank)[: self.integer(0, rank)]
        return [int(axis) - rank * self.chance() for axis in chosen]

    def tensor(self, values, dtype=None, *, constant=None, dynamic=None):
        """`values` is an array, or a function that draws one of the same shape for each call."""

        def sample():
            return np.asarray(values() if callable(values) else values, dtype)

        first = sample()
        self.has_strings |= first.dtype == object
        if first.dtype == np.float16:
            self.tolerance = max(self.tolerance, 5e-3)
        if self.chance(0.15) if constant is None else constant:
            return self.framework.constant(first)
        sizes = [
            None if self._is_hidden(axis, first.ndim, dynamic) else size
            for axis, size in enumerate(first.shape)
        ]
        placeholder, tensor = self.framework.input(f"x{len(self.inputs)}", first, sizes)
        self.inputs[placeholder] = sample
        return tensor

    def _is_hidden(self, axis, rank, dynamic):
        if isinstance(dynamic, bool):
            return dynamic
        is_allowed = dynamic is None or axis in dynamic or axis - rank in dynamic
        return is_allowed and self._hides_sizes and (self.chance() or "traded" in self.twists)

    def parameter(self, values, dtype="int32"):
        """Sizes, axes and the like: of a known shape, and more often constant than not."""
        return self.tensor(values, dtype, constant=self.chance(0.65), dynamic=False)

    def floats(self, shape, low=-2.0, high=2.0, dtype="float32", *, special=(), **how):
        """Uniform values, about a third of which are replaced by `special` ones."""
        if low < 0 and dtype == np.dtype("float32"):
            special = [*special, *(x for twist in self.twists for x in EDGES.get(twist, ()))]

        def sample():
            values = self.rng.uniform(low, high, shape)
            if np.dtype(dtype).kind == "c":
                values = values + 1j * self.rng.uniform(low, high, shape)
            return self._mixed(values, special)

        return self.tensor(sample, dtype, **how)

    def _mixed(self, values, special):
        if not len(special):
            return values
        shape = np.shape(values)
        return np.where(self.rng.random(shape) < 0.3, self.rng.choice(special, shape), values)

    def ints(self, shape, low=-9, high=9, dtype="int32", **how):
        """Both ends included."""
        if (
            low < 0
            and "extreme" in self.twists
            and np.dtype(dtype).kind in "iu"
            and self.chance(0.7)
        ):
            return self.tensor(lambda: self._extreme_ints(shape, low, high, dtype), dtype, **how)
        low = max(low, 0) if np.dtype(dtype).kind == "u" else low
        return self.tensor(lambda: self.rng.integers(low, high, shape, endpoint=True), dtype, **how)

    def bools(self, shape, **how):
        return self.tensor(lambda: self.rng.random(shape) < 0.5, bool, **how)

    def values(self, shape, dtype, **how):
        """Ordinary values of any dtype."""
        kind = np.dtype(object if dtype == "string" else dtype).kind
        if kind == "O":
            words = np.array([b"a", b"bc", b"def"], object)
            return self.tensor(lambda: self.rng.choice(words, shape), object, **how)
        if kind == "b":
            return self.bools(shape, **how)
        return (self.ints if kind in "iu" else self.floats)(shape, dtype=dtype, **how)

    def _extreme_ints(self, shape, low, high, dtype):
        """Among them are those that a narrower integer, or a float, would take for another."""
        limits = np.iinfo(dtype)
        marks = limits.min, limits.min + 1, limits.max - 1, limits.max, 2**24 + 1, 2**32 + 1
        extremes = np.array([mark for mark in marks if mark <= limits.max], dtype)
        return self._mixed(
            self.rng.integers(max(limits.min, low), high, shape, dtype, True), extremes
        )
