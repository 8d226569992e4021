"""The Python structures that a saved function takes and returns."""

from __future__ import annotations

from collections.abc import Iterator

from converter.errors import ConverterError
from converter.frontends.tensorflow.format.protos import Proto
from converter.frontends.tensorflow.format.tensors import Sizes, decode_shape, type_name

_SEQUENCES = {"list_value": "[{}]", "tuple_value": "({})"}
_SCALARS = ("bool_value", "int64_value", "float64_value", "string_value")


def _kind(value: Proto) -> str:
    return str(value.WhichOneof("kind"))


def _items(value: Proto) -> list[tuple[str, Proto]] | None:
    """A container's members, in the order that TensorFlow flattens them. None for a leaf."""
    kind = _kind(value)
    if kind in _SEQUENCES:
        return [(str(at), item) for at, item in enumerate(getattr(value, kind).values)]
    if kind == "dict_value":
        return [(key, value.dict_value.fields[key]) for key in sorted(value.dict_value.fields)]
    if kind == "named_tuple_value":
        return [(pair.key, pair.value) for pair in value.named_tuple_value.values]
    return None


def describe(value: Proto) -> str:
    kind, items = _kind(value), _items(value)
    if kind in _SEQUENCES:
        return _SEQUENCES[kind].format(", ".join(describe(item) for _, item in items or ()))
    if items is not None:
        return "{" + ", ".join(f"{key}: {describe(item)}" for key, item in items) + "}"
    if kind == "tensor_spec_value":
        shape = decode_shape(value.tensor_spec_value.shape)
        dims = "*" if shape is None else ",".join("?" if n < 0 else str(n) for n in shape)
        return f"{type_name(value.tensor_spec_value.dtype)}[{dims}]"
    if kind == "type_spec_value":
        return str(value.type_spec_value.type_spec_class_name or "composite")
    if kind in _SCALARS:
        return repr(getattr(value, kind))
    return "None" if kind == "none_value" else "..."


def arguments(signature: Proto, function_spec: Proto) -> dict[str, str]:
    """A description of each argument of a trace, by its name where that is known."""
    spec = dict(_items(function_spec.fullargspec) or ())
    names = [item.string_value for _, item in _items(spec["args"]) or ()] if "args" in spec else []
    by_position = {str(at): name for at, name in enumerate(names[function_spec.is_method :])}
    return {
        by_position.get(key, key): describe(item)
        for _, group in _items(signature) or ()  # positional, then by keyword
        for key, item in _items(group) or ()
    }


def tensor_shapes(value: Proto) -> list[Sizes]:
    """The shapes of the plain tensors in a structure."""
    if _kind(value) == "tensor_spec_value":
        return [decode_shape(value.tensor_spec_value.shape)]
    return [shape for _, item in _items(value) or () for shape in tensor_shapes(item)]


def result_keys(results: Proto) -> list[str]:
    """A key for each returned tensor, as in a signature. Deeper levels are joined by `_`."""
    if _kind(results) in ("dict_value", "named_tuple_value"):
        return list(_leaf_keys(results, ""))
    return list(_leaf_keys(results, "output" if _kind(results) in _SEQUENCES else "output_0"))


def _leaf_keys(value: Proto, key: str) -> Iterator[str]:
    if (items := _items(value)) is not None:
        for name, item in items:
            yield from _leaf_keys(item, f"{key}_{name}" if key else name)
    elif _kind(value) == "tensor_spec_value":
        yield key
    elif _kind(value) == "type_spec_value":
        raise ConverterError(
            f"the result {key} is a composite tensor ({describe(value)})",
            "Return its parts as plain tensors.",
        )
