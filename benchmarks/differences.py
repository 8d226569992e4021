"""What both converters make of the cases in docs/migrating.md: python -m benchmarks.differences"""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import converter

_ROWS = np.random.default_rng(0).normal(size=(64, 1, 64)).astype(np.float32)
_WEIGHTS = _ROWS[:, 0]
_FLEX = {"supported_ops": ["TFLITE_BUILTINS", "SELECT_TF_OPS"]}
_DYNAMIC = {"optimizations": ["DEFAULT"]}
_INT8 = _DYNAMIC | {"representative_dataset": lambda: ([x] for x in _ROWS)}


def _function(function: Callable[..., Any], shape: Any = (1, 64)) -> Callable[[Any, str], Any]:
    def start(lite: Any, folder: str) -> Any:
        traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape))
        tf.saved_model.save(tf.Module(), folder, traced)
        return lite.TFLiteConverter.from_saved_model(folder)

    return start


def _lstm(batch: int | None) -> Callable[[Any, str], Any]:
    def start(lite: Any, folder: str) -> Any:
        tf_keras.utils.set_random_seed(0)
        layers = [tf_keras.Input((4, 16), batch), tf_keras.layers.LSTM(2)]
        tf.saved_model.save(tf_keras.Sequential(layers), folder)
        return lite.TFLiteConverter.from_saved_model(folder)

    return start


def _bare_function(lite: Any, folder: str) -> Any:
    traced = tf.function(tf.abs).get_concrete_function(tf.TensorSpec([1]))
    return lite.TFLiteConverter.from_concrete_functions([traced])


def _suppressed(x: Any) -> Any:
    return tf.image.non_max_suppression(tf.reshape(x, [16, 4]), x[0, :16], 10, score_threshold=1.0)


def _asserted(x: Any) -> Any:
    with tf.control_dependencies([tf.Assert(x[0, 0] < 9, [x]), tf.print(x)]):
        return -x


def _ops(data: bytes) -> Any:
    return sorted({layer.op for layer in _described(data).layers} | {*_described(data).custom_ops})


def _described(data: bytes) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "model.tflite")).write_bytes(data)
        return converter.inspect(file)


def _tensors(field: str) -> Callable[[bytes], Any]:
    return lambda data: [x[field] for x in Interpreter(model_content=data).get_tensor_details()]


def _types(data: bytes) -> Any:
    return sorted({dtype.__name__ for dtype in _tensors("dtype")(data)})


def _answers(data: bytes) -> Any:
    """Of two equal calls."""
    run = Interpreter(model_content=data).get_signature_runner()
    [(key, details)] = run.get_input_details().items()
    given = {key: _ROWS[0].reshape(details["shape"])}
    return [[x.tolist() for x in run(**given).values()] for _ in range(2)]


def _metadata(data: bytes) -> Any:
    return [entry.name.decode() for entry in schema.ModelT.InitFromPackedBuf(data).metadata]


_DENSE = _function(lambda x: tf.nn.relu(x @ _WEIGHTS + _WEIGHTS[0]) @ _WEIGHTS)
# How to start a converter, its settings, and what to look at in the file.
CASES: dict[str, tuple[Any, dict[str, Any], Callable[[bytes], Any]]] = {
    "A function without its object": (
        _bare_function,
        {},
        lambda data: [*Interpreter(model_content=data).get_signature_list()],
    ),
    "An op without a builtin of its own": (_function(tf.math.erf), _FLEX, _ops),
    "An op outside the list of Select TF ops": (
        _function(lambda x: tf.raw_ops.MatrixLogarithm(input=tf.complex(x, x)), (2, 2)),
        _FLEX,
        _ops,
    ),
    "An LSTM with a dynamic batch": (_lstm(None), {}, _ops),
    "A Keras 2 LSTM, called twice": (_lstm(1), {}, _answers),
    "Non-max suppression": (_function(_suppressed), {}, _answers),
    "Float64 inside a graph": (
        _function(lambda x: tf.cast(tf.exp(tf.cast(x, tf.float64)), tf.float32)),
        _FLEX,
        _ops,
    ),
    "Assertions and prints": (_function(_asserted), _FLEX, _ops),
    "Weights of 512 elements": (_function(lambda x: x @ _WEIGHTS[:, :8]), _DYNAMIC, _types),
    "Activation ranges": (_DENSE, _INT8, _tensors("quantization")),
    "Only int8 ops, and one that has no such kernel": (
        _function(lambda x: tf.sin(x @ _WEIGHTS)),
        _INT8 | {"supported_ops": ["TFLITE_BUILTINS_INT8"]},
        _ops,
    ),
    "Sparsity": (
        _function(lambda x: x @ (_WEIGHTS * (_WEIGHTS > 1.5))),
        {"optimizations": ["EXPERIMENTAL_SPARSITY"]},
        len,
    ),
    "Metadata": (_DENSE, {}, _metadata),
    "Names of inner tensors": (_DENSE, {}, _tensors("name")),
}


def outcome(lite: Any, start: Any, settings: dict[str, Any], look: Callable[[bytes], Any]) -> str:
    enums = {"optimizations": lite.Optimize, "supported_ops": lite.OpsSet}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as warned:
        job = start(lite, folder)
        for name, value in settings.items():
            given = [enums[name][x] for x in value] if name in enums else value
            setattr(job.target_spec if name == "supported_ops" else job, name, given)
        warned.clear()
        try:
            seen = look(job.convert())
        except Exception as error:
            return f"{type(error).__name__}: {str(error)[:160]!r}"
    return f"{seen}{' with a warning' * (lite is converter and bool(warned))}"


if __name__ == "__main__":
    for title, case in CASES.items():
        theirs, ours = (outcome(lite, *case) for lite in (tf.lite, converter))
        print(f"{title}\n  TFLiteConverter: {theirs}\n  liteconvert:     {ours}", flush=True)
