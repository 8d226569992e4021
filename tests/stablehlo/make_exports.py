"""Store JAX exports with JAX's answers, so that CI needs no JAX.

    python -m tests.stablehlo.make_exports

Needs JAX and Flax. Of the sweep's JAX cases, it keeps each that brings a new op or type of an op.
"""

import json
import tempfile
from collections import namedtuple
from pathlib import Path
from unittest import mock

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax._src.export import _export

from converter.frontends.stablehlo.format.elements import TensorType
from converter.frontends.stablehlo.source import JaxSource
from tests.differential import jax_judge  # noqa: F401  (keeps local paths out of the exports)
from tests.differential.draw import CASES
from tests.differential.harness import Trial, all_cases, draw_valid
from tests.stablehlo.exports import FILE, NAMED, VERSIONS

# Every case of these files stays: they draw dimension numbers, and whole layers.
_KEPT_WHOLE = ("jax_lax", "jax_networks")
# Of these ops each element type counts, static and dynamic, and of others only its kind.
_TYPED = ("convert", "bitcast_convert", "constant", "sort", "gather", "scatter")


def _forms(path):
    with JaxSource(path).opened() as function:
        return {
            (op.kind, slot.type.element.name, -1 in slot.type.sizes)
            if op.kind in _TYPED
            else (op.kind, slot.type.dtype.kind)
            for op in function.module.walk()
            for slot in op.results[:1]
            if isinstance(slot.type, TensorType)
        }


def _drawn(name, folder):
    draw, model, _ = draw_valid(Trial(name, 0), folder)
    arrays = {
        f"{number}/{side}/{key}": array
        for number, sides in enumerate(list(zip(model.calls, model.answers, strict=True))[1:])
        for side, tensors in zip(("in", "out"), sides, strict=True)
        for key, array in tensors.items()
    }
    layout = {key: (array.dtype.name, array.shape) for key, array in arrays.items()}
    head = json.dumps({"tolerance": draw.tolerance, "floor": draw.floor, "arrays": layout})
    parts = [head.encode(), b"\n", *(x.tobytes() for x in arrays.values()), model.path.read_bytes()]
    return b"".join(parts), _forms(model.path)


Scores = namedtuple("Scores", "logits best")
jax.export.register_namedtuple_serialization(Scores, serialized_name="Scores")


def _trees(batch, state, unused, *, scale):
    logits = batch["image"] * scale + batch["shift"]
    return {"scores": Scores(logits, logits.argmax(1)), "state": (state[1], state[0])}


def _lstm(x):
    layer = nn.RNN(nn.OptimizedLSTMCell(4))
    with jax.ensure_compile_time_eval():
        weights = layer.init(jax.random.key(0), np.zeros((1, 9, 6), np.float32))
    return layer.apply(weights, x)


def _named():
    """Exports that tests ask for by name."""
    b, n = jax.export.symbolic_shape("b, n")
    rows, one = jax.ShapeDtypeStruct((b, 4), "float32"), np.float32(0)

    def export(function, *types, platforms=None, **keywords):
        checks = [jax.export.DisabledSafetyCheck.custom_call("my_kernel")]
        exporter = jax.export.export(jax.jit(function), platforms=platforms, disabled_checks=checks)
        return exporter(*types, **keywords).serialize()

    def pair(size):
        return jax.ShapeDtypeStruct((size,), "float32")

    square = np.eye(3, dtype=np.float32)
    weights = np.arange(64 * 48, dtype=np.float32).reshape(64, 48) / 3072
    return {
        "trees": export(_trees, {"image": rows, "shift": rows}, (one, one), one, scale=one),
        "even": export(lambda x: x.reshape(-1, 2).sum(1), pair(2 * n)),
        "dense": export(lambda x: jnp.sin(x @ weights), jax.ShapeDtypeStruct((b, 64), "float32")),
        "platforms": export(
            lambda x: jax.lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),
            pair(3),
            platforms=["tpu", "cpu"],
        ),
        "lstm": export(_lstm, jax.ShapeDtypeStruct((b, 9, 6), "float32")),
        "upsampled": export(
            lambda x: jax.image.resize(x, (x.shape[0], 10, 8, 3), "bilinear"),
            jax.ShapeDtypeStruct((b, 5, 4, 3), "float32"),
        ),
        "attention": export(
            lambda x: jax.nn.dot_product_attention(x, x * 2, x + 1),
            jax.ShapeDtypeStruct((b, 5, 2, 4), "float32"),
        ),
        "keyed": export(lambda key: jax.random.bits(key, (2,)), jax.random.key(0)),
        "rbg": export(lambda s: jax.random.bits(jax.random.key(s, impl="rbg")), np.int32(0)),
        "foreign_call": export(lambda x: jax.ffi.ffi_call("my_kernel", x)(x), pair(3)),
        "eigenvalues": export(lambda x: jnp.linalg.eigvals(x), square),
        "for_tpu": export(lambda x: jnp.linalg.eigvalsh(x), square, platforms=["tpu"]),
    }


def main():
    stored, seen = {f"{NAMED}{name}": data for name, data in _named().items()}, set()
    names = [name for name in all_cases() if name.startswith("jax.")]
    with tempfile.TemporaryDirectory() as scratch:
        for name in sorted(names, key=lambda name: CASES[name].family not in _KEPT_WHOLE):
            data, forms = _drawn(name, Path(scratch))
            if forms - seen or CASES[name].family in _KEPT_WHOLE:
                stored[name], seen = data, seen | forms
            jax.clear_caches()
        for version in VERSIONS:
            asked = "get_version_from_compatibility_requirement"
            with mock.patch.object(_export.hlo, asked, return_value=version):
                stored[f"StableHLO {version}"] = _drawn("jax.flax_encoder", Path(scratch))[0]
    np.savez_compressed(FILE, **{name: np.frombuffer(x, np.uint8) for name, x in stored.items()})


if __name__ == "__main__":
    main()
