"""The names of `tf.lite` that have no stand-in, and what to use instead."""

from __future__ import annotations

from converter.errors import ConverterError

_REMEDIES = {
    "experimental": (
        "For Analyzer use converter.inspect(path), and for authoring its field `converts`. "
        "For QuantizationDebugger use convert(..., report=PAGE) or min_sqnr=DB. "
        "For load_delegate and OpResolverType use ai_edge_litert.interpreter."
    ),
    "TocoConverter": "Use TFLiteConverter.",
    "toco_convert": "Use TFLiteConverter.from_frozen_graph.",
    "constants": "Use TensorFlow's or NumPy's types, or their names.",
    "OpHint": "Use allow_custom_ops, or convert(..., rnn='fused') for recurrent layers.",
    "from_session": "Freeze the graph, and use from_frozen_graph.",
    "from_keras_model_file": "Use converter.convert(path, out), which takes Keras files.",
    "experimental_from_jax": (
        "Write jax.export.export(function)(*specs).serialize() to a file, "
        "and use converter.convert(path, out)."
    ),
}


class Absent(ConverterError, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


def absent(owner: str, name: str) -> AttributeError:
    cause = f"{owner} has no attribute {name!r}"
    return Absent(cause, _REMEDIES[name]) if name in _REMEDIES else AttributeError(cause)
