"""What a script holds, as a file and the options that select the same of it as `tf.lite` does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from converter.errors import ConverterError, import_extra, listing
from converter.frontends import open_source
from converter.frontends.keras.export import save_for_inference
from converter.frontends.tensorflow.source import TensorFlowSource
from converter.ir.program import DEFAULT_KEY
from converter.options import parse_options
from converter.parsers import file_path


class Saved(NamedTuple):
    path: str | PathLike[str]
    selection: dict[str, Any]


def saved_model(
    path: str | PathLike[str], keys: Iterable[str] | None, tags: Iterable[str] | None, scratch: Path
) -> Saved:
    """Of the two keys that Keras gives its export, only the default one is kept."""
    options = parse_options({"signature": keys, "tags": tags})
    chosen = options.signature
    if not chosen and isinstance(
        source := open_source(file_path(path), options.tags), TensorFlowSource
    ):
        is_keras_export = source.model.signature_keys == ["serve", DEFAULT_KEY]
        chosen = (DEFAULT_KEY,) if is_keras_export else ()
    return Saved(path, {"signature": chosen, "tags": options.tags})


def frozen_graph(
    path: str | PathLike[str],
    inputs: Sequence[str],
    outputs: Sequence[str],
    shapes: Mapping[str, Sequence[int | None] | None],
) -> Saved:
    pinned = {name.removesuffix(":0"): shape for name, shape in shapes.items() if shape is not None}
    return Saved(path, {"input_tensor": inputs, "output_tensor": outputs, "input_shape": pinned})


def keras_model(model: Any, scratch: Path) -> Saved:
    tf = import_extra("tensorflow", "TensorFlow", "tensorflow")
    folder = str(scratch / "exported")
    # The models of Keras 2 are modules, and those of Keras 3 are not.
    if isinstance(model, tf.Module):
        tf.saved_model.save(model, folder)
    elif hasattr(model, "export"):
        save_for_inference(model, folder)
    else:
        raise ConverterError(f"a {type(model).__name__} is not a Keras model")
    return Saved(folder, {"signature": DEFAULT_KEY})


def concrete_functions(functions: list[Any], trackable: object, scratch: Path) -> Saved:
    tf = import_extra("tensorflow", "TensorFlow", "tensorflow")
    if not functions or not all(hasattr(function, "graph") for function in functions):
        raise ConverterError(
            "from_concrete_functions takes a list of concrete functions",
            "Call get_concrete_function() on each tf.function.",
        )
    if trackable is None and len(functions) == 1:
        return _frozen(functions[0], scratch / "frozen.pb")
    root, folder = tf.Module(), str(scratch / "exported")
    root.trackable, root.held = trackable, [x for each in functions for x in each.variables]
    keys = [DEFAULT_KEY] if len(functions) == 1 else [each.graph.name for each in functions]
    if len(set(keys)) < len(keys):
        raise ConverterError(
            f"two of the functions have the same name: {listing(keys)}",
            "Each name becomes a signature's key, so give each function its own.",
        )
    tf.saved_model.save(root, folder, dict(zip(keys, functions, strict=True)))
    return Saved(folder, {})


def _frozen(function: Any, file: Path) -> Saved:
    """Without its object, a function keeps the names and the order of its own tensors."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    try:
        frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    except ValueError as error:
        raise ConverterError(
            f"the function cannot be frozen: {error}",
            "If it assigns variables, pass the object that holds them as trackable_obj.",
        ) from error
    file.write_bytes(frozen.graph.as_graph_def().SerializeToString())
    inputs, outputs = ([x.name for x in tensors] for tensors in (frozen.inputs, frozen.outputs))
    return frozen_graph(file, inputs, outputs, {})
