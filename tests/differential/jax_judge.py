"""JAX as the judge of the cases in cases/jax_*.py, which exist only where Flax is installed.

A case is traced twice: once to learn its inputs, and again to be exported.
"""

import contextlib
import copy
import functools
from pkgutil import resolve_name
from typing import NamedTuple

import jax
import numpy as np

from tests.differential.comparison import mismatch
from tests.differential.draw import cases
from tests.differential.judges import CALIBRATION_CALLS, Model, Rejected, nudged

jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
jax.config.update("jax_traceback_in_locations_limit", 1)


def jax_cases(module, names):
    """Register `build(d, function)` for each of a module's functions, as `module.name`."""

    def register(build):
        qualified = " ".join(f"{module}.{name}" for name in names.split())

        @cases(qualified, judge=judge)
        @functools.wraps(build)
        def with_function(d, name):
            return build(d, resolve_name(name))

        return build

    return register


def jax_case(build):
    """Register `build(d)` as `jax.` and its name."""
    formulas(build, {build.__name__: None})
    return build


def formulas(build, table):
    """Register `build(d, formula)` for each entry, or `build(d)` for an entry of None."""

    @cases(" ".join(f"jax.{name}" for name in table), judge=judge)
    @functools.wraps(build)
    def with_formula(d, name):
        formula = table[name.removeprefix("jax.")]
        return build(d) if formula is None else build(d, formula)


def with_formulas(**table):
    return lambda build: formulas(build, table) or build


class _Input(NamedTuple):
    name: str
    dtype: np.dtype
    # None where the converter is not to know the size.
    shape: tuple
    first_shape: tuple


class _Tracing(NamedTuple):
    # By name. Without them, the inputs are zeros.
    tracers: dict | None

    def constant(self, array):
        return jax.numpy.asarray(array)

    def input(self, name, array, sizes):
        tensor = self.tracers[name] if self.tracers else jax.numpy.zeros_like(array)
        return _Input(name, array.dtype, tuple(sizes), array.shape), tensor


def judge(build, draw, folder):
    def trace(d, **tracers):
        d.framework = _Tracing(tracers)
        return {f"y{at}": y for at, y in enumerate(jax.tree.leaves(build(d)))}

    def survey(is_wide):
        trial = copy.deepcopy(draw)
        with jax.enable_x64(is_wide):
            jax.eval_shape(lambda: trace(trial))
        return list(trial.inputs)

    try:
        inputs = survey(is_wide=False)
        is_wide = any(jax.dtypes.canonicalize_dtype(x.dtype) != x.dtype for x in inputs)
        with jax.enable_x64(is_wide):
            exported, traced = _export(trace, draw, inputs)
            vars(draw).update(vars(traced))
            calls, answers = _ask(exported, traced)
    # JAX raises errors of many unrelated classes.
    except Exception as error:
        raise Rejected(f"{type(error).__name__}: {error}") from error
    (folder / "model.jax").write_bytes(exported.serialize())
    return Model(folder / "model.jax", calls, answers, set())


def _export(trace, draw, inputs):
    """With as many symbolic sizes as JAX can trace. Equal sizes share their symbol."""
    pairs = [pair for x in inputs for pair in zip(x.shape, x.first_shape, strict=True)]
    hidden = {size for stated, size in pairs if stated is None and size > 1}

    def attempt(is_symbolic, constraints=()):
        scope, traced = jax.export.SymbolicScope(constraints), copy.deepcopy(draw)

        def type_of(x):
            axes = zip(x.shape, x.first_shape, strict=True)
            text = ",".join(f"n{n}" if is_symbolic(stated, n) else str(n) for stated, n in axes)
            return jax.ShapeDtypeStruct(jax.export.symbolic_shape(text, scope=scope), x.dtype)

        function = jax.jit(lambda **tracers: trace(traced, **tracers))
        return jax.export.export(function)(**{x.name: type_of(x) for x in inputs}), traced

    for constraints in ([], [f"n{size} >= {size}" for size in hidden]) if hidden else ():
        with contextlib.suppress(Exception):
            return attempt(lambda stated, size: stated is None and size > 1, constraints)
        with contextlib.suppress(Exception):
            return attempt(lambda _, size: size in hidden, constraints)
    return attempt(lambda *_: False)


def _ask(exported, draw):
    function = jax.jit(exported.call)

    def sample():
        return {x.name: each() for x, each in draw.inputs.items()}

    def answer(call):
        return jax.tree.map(np.asarray, function(**call))

    count = max(draw.calls, CALIBRATION_CALLS * ("quantize" in draw.options))
    calls = [sample() for _ in range(count)]
    answers = [answer(call) for call in calls]
    types = exported.in_tree.unflatten(exported.in_avals)[1]
    for change in (1, -1) if "resized" in draw.twists else (1,):
        call = {name: _resized(x, types[name].shape, change) for name, x in sample().items()}
        if any(x.shape != calls[0][name].shape for name, x in call.items()):
            # The export's constraints may forbid these sizes, and a window may no longer fit.
            with contextlib.suppress(ValueError):
                results = answer(call)
                if all(y.size for y in results.values()):
                    calls.append(call)
                    answers.append(results)
    if draw.may_be_unstable and "quantize" not in draw.options:
        for call, exact in zip(calls * 2, answers * 2, strict=True):
            nearby = answer({name: nudged(x, draw) for name, x in call.items()})
            if any(mismatch(nearby[key], exact[key], draw) for key in exact):
                raise Rejected("rounding decides the answer")
    return calls, answers


def _resized(array, dims, change):
    """Each symbolic size is larger by two, or is 1. What was sorted stays so."""
    for axis, (old, dim) in enumerate(zip(array.shape, dims, strict=True)):
        if not isinstance(dim, int):
            new = old + 2 if change > 0 else 1
            array = array.take(np.arange(new) * old // new, axis)
    return array
