"""TensorFlow's answers. No other module imports it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from converter.errors import ConverterError, missing_extra
from converter.frontends.source import Arrays, Call
from converter.frontends.tensorflow.effects import outward_nodes
from converter.frontends.tensorflow.format import Ref, SavedModel
from converter.frontends.tensorflow.format.frozen import FrozenGraph
from converter.frontends.tensorflow.format.graph import CALL_OPS
from converter.frontends.tensorflow.lowering.entries import Export
from converter.frontends.tensorflow.lowering.structure.steps import short_name
from converter.ir import Array, Port
from converter.ir.types import F32, STRING
from converter.options import Options
from converter.tflite.text import with_strings

# From an export's inputs to its outputs, each in the order of its ports.
_Function = Callable[[list[Array]], Sequence[Any]]
_MOST_SHOWN = 300


class Selected(NamedTuple):
    """The exports that the options choose of a model."""

    model: SavedModel
    options: Options
    exports: dict[str, Export]


def answers(selected: Selected, calls: Iterable[Call]) -> Iterator[Arrays]:
    if not find_spec("tensorflow"):
        raise missing_extra("TensorFlow", "tensorflow")
    steps = (step for export in selected.exports.values() for step in export.body.walk())
    # Every other call has been inlined.
    if any(step.op in CALL_OPS for step in steps):
        raise ConverterError(
            "TensorFlow would run a stand-in for a function that became a custom op",
            "Pass --against unoptimized.",
        )
    if node := next(outward_nodes(selected.model, selected.exports.values()), None):
        raise ConverterError(
            f"TensorFlow was not given the model, since its node {node.name} ({node.op}) "
            "could write files or run code",
            "Pass --against unoptimized.",
        )
    try:
        # The root keeps the variables alive.
        root = _load(selected) if selected.model.has_objects else None
        functions = _in_session(selected) if root is None else _from_objects(root, selected)
        for call in calls:
            yield _answer(functions[call.signature], selected.exports[call.signature], call)
    except ConverterError:
        raise
    # TensorFlow raises errors of many unrelated classes.
    except Exception as error:
        # The cause stands after the stack traces, which are indented, or before the last of them.
        lines = str(error).partition("Original stack trace")[0].splitlines()
        words = [line for line in lines if line[:1].strip()]
        cause = f"{type(error).__name__}: {' '.join(words[-1:])[:_MOST_SHOWN]}"
        raise ConverterError(f"TensorFlow cannot run the model: {cause}") from error


def _answer(function: _Function, export: Export, call: Call) -> Arrays:
    inputs = zip(export.inputs, export.input_types, strict=True)
    arrays = {port.key: call.inputs[port.key].astype(type.dtype) for port, type in inputs}
    outputs = function(list(with_strings(export.inputs, arrays).values()))
    return {port.key: _array(x) for port, x in zip(export.outputs, outputs, strict=True)}


def _array(tensor: Any) -> Array:
    value = tensor.numpy() if hasattr(tensor, "numpy") else tensor
    array = np.array(value, STRING if isinstance(value, bytes) else None)
    return array.astype(F32) if array.dtype.name == "bfloat16" else array


def _in_session(selected: Selected) -> dict[str, _Function]:
    """Only a session runs all of TensorFlow 1, such as reference variables."""
    import tensorflow as tf

    with tf.Graph().as_default():
        session = tf.compat.v1.Session()
        if isinstance(model := selected.model, FrozenGraph):
            graph_def = tf.compat.v1.GraphDef.FromString(model.meta.graph_def.SerializeToString())
            tf.import_graph_def(graph_def, name="")
            session.run(model.init_nodes)
        else:
            tf.compat.v1.saved_model.load(session, model.tags, str(model.path))

    def function(export: Export) -> _Function:
        feeds, fetches = (_tensor_names(refs) for refs in (export.body.params, export.body.results))
        return lambda arrays: list(session.run(fetches, dict(zip(feeds, arrays, strict=True))))

    return {key: function(export) for key, export in selected.exports.items()}


def _tensor_names(refs: Sequence[Ref]) -> list[str]:
    return [f"{ref.node}:{ref.index}" for ref in refs]


def _load(selected: Selected) -> Any:
    import tensorflow as tf

    return tf.saved_model.load(str(selected.model.path), selected.model.tags)


def _from_objects(root: Any, selected: Selected) -> dict[str, _Function]:
    exported = {name.partition("@")[0] for name in selected.options.exported_name}
    is_cut = selected.options.input_tensor or selected.options.output_tensor

    def function(export: Export) -> _Function:
        if export.key in exported:
            if is_cut:
                raise ConverterError("TensorFlow cannot cut a function that is not a signature")
            return _exported(root, selected, export)
        if is_cut:
            return _cut(root.signatures[export.key], selected, export)
        return lambda arrays: _by_keyword(root.signatures[export.key], export, arrays)

    return {key: function(export) for key, export in selected.exports.items()}


def _by_keyword(signature: Any, export: Export, arrays: list[Array]) -> list[Any]:
    import tensorflow as tf

    outputs = signature(**dict(zip(_keys(export.inputs), map(tf.constant, arrays), strict=True)))
    return [outputs[key] for key in _keys(export.outputs)]


def _keys(ports: Sequence[Port]) -> list[str]:
    return [port.key for port in ports]


def _exported(root: Any, selected: Selected, export: Export) -> _Function:
    """The trace is called with flat tensors, in the order that the model's own call has."""
    import tensorflow as tf

    call = selected.model.graph.nodes[export.body.results[0].node]
    holder = root
    for part in export.key.split("."):
        is_named = hasattr(holder, part)
        holder = (
            getattr(holder, part) if is_named else holder[int(part) if part.isdigit() else part]
        )
    saved = (
        [each.function for each in traces] for traces in selected.model.exported_names.values()
    )
    number = next(
        names.index(call.attrs["f"].name) for names in saved if call.attrs["f"].name in names
    )
    trace = getattr(holder, "concrete_functions", [holder])[number]

    def run(arrays: list[Array]) -> list[Any]:
        given = dict(zip(export.body.params, map(tf.constant, arrays), strict=True))
        flat = [given[ref] for ref in call.inputs if ref in given]
        returned = tf.nest.flatten(trace._call_flat(flat, trace.captured_inputs))
        tensors = [each for each in returned if each is not None]
        return [tensors[ref.index] for ref in export.body.results]

    return run


def _cut(signature: Any, selected: Selected, export: Export) -> _Function:
    """Freezing inlines the calls, after which any tensor can be fed or fetched."""
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    if export.body.writes:
        raise ConverterError("TensorFlow cannot cut a signature that changes state")
    frozen = convert_variables_to_constants_v2(signature, False, aggressive_inlining=True)
    entry = selected.model.signature(export.key)
    ends = (*entry.inputs.values(), *entry.outputs.values())
    own = dict(zip((end.ref for end in ends), (*frozen.inputs, *frozen.outputs), strict=True))
    ops = {short_name(op.name): op for op in frozen.graph.get_operations()}

    def tensor(ref: Ref) -> Any:
        if ref not in own and short_name(ref.node) not in ops:
            raise ConverterError(f"TensorFlow cannot cut the graph at {short_name(ref.node)}")
        return own[ref] if ref in own else ops[short_name(ref.node)].outputs[ref.index]

    pruned = frozen.prune(
        *([*map(tensor, refs)] for refs in (export.body.params, export.body.results))
    )
    return lambda arrays: list(pruned(*map(tf.constant, arrays)))
