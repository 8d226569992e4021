"""JAX's answers. No other module imports it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from converter.errors import ConverterError, missing_extra
from converter.frontends.source import Arrays, Call
from converter.frontends.stablehlo.lowering import foreign_calls
from converter.ir import Array

if TYPE_CHECKING:
    from converter.frontends.stablehlo.source import OpenExport

_UNOPTIMIZED = "Pass --against unoptimized."
_MOST_SHOWN = 300


def answers(path: Path, function: OpenExport, calls: Iterable[Call]) -> Iterator[Arrays]:
    if targets := foreign_calls(function.module):
        raise ConverterError(
            f"JAX was not given the model, since its custom call {targets[0]} could run code",
            _UNOPTIMIZED,
        )
    if not find_spec("jax"):
        raise missing_extra("JAX", "jax")
    try:
        yield from _run(path, function, calls)
    # JAX raises errors of many unrelated classes.
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:_MOST_SHOWN]}"
        raise ConverterError(f"JAX cannot run the model: {cause}", _UNOPTIMIZED) from error


def _run(path: Path, function: OpenExport, calls: Iterable[Call]) -> Iterator[Arrays]:
    import jax

    dtypes = [slot.tensor.dtype for slot in function.module.function("main").results]
    # With 64-bit types on, JAX takes every input as it was exported.
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        exported = jax.export.deserialize(bytearray(path.read_bytes()))
        for call in calls:
            pairs = zip(function.inputs, exported.in_avals, strict=True)
            leaves = [_leaf(jax, call.inputs[name], type.dtype) for name, type in pairs]
            positional, keywords = exported.in_tree.unflatten(leaves)
            outputs = jax.tree.leaves(exported.call(*positional, **keywords))
            arrays = [_array(jax, *pair) for pair in zip(outputs, dtypes, strict=True)]
            yield dict(zip(function.outputs, arrays, strict=True))


def _leaf(jax: Any, array: Array, dtype: Any) -> Any:
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(array.astype(np.uint32), impl="threefry2x32")
    return array.astype(dtype)


def _array(jax: Any, leaf: Any, dtype: Any) -> Array:
    is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf).astype(dtype)
