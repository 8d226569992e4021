"""TensorFlow's nodes and functions, as the rest of the converter sees them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from converter.errors import ConverterError
from converter.frontends.tensorflow.format.attrs import Attrs
from converter.frontends.tensorflow.format.opdefs import OpDef, tensorflow_op
from converter.frontends.tensorflow.format.protos import Proto, damaged, message_class
from converter.frontends.tensorflow.format.tensors import Sizes
from converter.ir.types import DType

CALL_OPS = ("PartitionedCall", "StatefulPartitionedCall")


class Ref(NamedTuple):
    """One output of a node."""

    node: str
    index: int  # type: ignore[assignment]  # hides tuple.index

    def __str__(self) -> str:
        return f"{self.node}:{self.index}"


class TfNode:
    """One TensorFlow op. `controls` names the nodes that must run before it."""

    __slots__ = ("attrs", "controls", "definition", "inputs", "name", "op")

    def __init__(
        self,
        name: str,
        op: str,
        inputs: Iterable[Ref],
        controls: Iterable[str] = (),
        attrs: Mapping[str, Any] | None = None,
        definition: OpDef | None = None,
    ) -> None:
        """`definition` is needed only for an op that TensorFlow does not know."""
        self.name = name
        self.op = op
        self.inputs = tuple(inputs)
        self.controls = tuple(controls)
        self.definition = definition or tensorflow_op(op)
        specs = self.definition.attrs if self.definition else None
        self.attrs = attrs if isinstance(attrs, Attrs) else Attrs({}, specs, attrs)

    def type_name(self, attr: str) -> str:
        """TensorFlow's name for a type attribute, which tells bfloat16 and qint8 apart."""
        return self.attrs.type_name(attr)

    @property
    def output_dtypes(self) -> list[DType]:
        if self.op == "_Arg":
            return [self.attrs["T"]]
        if self.definition is None:
            raise ConverterError(
                "neither TensorFlow nor the model declares this op, so its outputs are unknown",
                "Export the model again with a recent TensorFlow, which records its custom ops.",
                node=self.name,
                op=self.op,
            )
        return self.definition.output_dtypes(self.attrs)

    @property
    def is_stateful(self) -> bool:
        return self.definition is not None and self.definition.is_stateful

    @property
    def is_tensorflow_op(self) -> bool:
        return tensorflow_op(self.op) is not None

    def check_inputs(self) -> None:
        """Refuse a node that has more or fewer inputs than its op takes."""
        expected = self.definition.input_count(self.attrs) if self.definition else len(self.inputs)
        if len(self.inputs) != expected:
            raise damaged("the node", f"it has {len(self.inputs)} inputs, and takes {expected}")

    def to_proto(self) -> Proto:
        """The NodeDef of a loaded node, with defaults. Serialize it with `deterministic=True`."""
        inputs = [str(ref) for ref in self.inputs]
        proto = message_class("NodeDef")(name=self.name, op=self.op, input=inputs)
        for name in self.attrs:
            proto.attr[name].CopyFrom(self.attrs.encoded(name))
        return proto

    def __repr__(self) -> str:
        return f"{self.name} = {self.op}({', '.join(map(str, self.inputs))})"


class Function:
    """A function of the library, or the top-level graph. Each parameter is an `_Arg` node."""

    def __init__(
        self,
        name: str,
        params: Iterable[str] = (),
        nodes: Mapping[str, TfNode] | None = None,
        results: Iterable[Ref] = (),
        result_names: Iterable[str] = (),
        result_dtypes: Iterable[DType] = (),
        control_results: Iterable[str] = (),
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.params = list(params)
        self.nodes = dict(nodes or {})
        self.results = list(results)
        self.result_names = list(result_names)
        self.result_dtypes = list(result_dtypes)
        # Nodes that must run although no result needs them.
        self.control_results = list(control_results)
        self.attrs = attrs or {}


class Endpoint(NamedTuple):
    """An input or output of a signature, with the type that the signature states, if any."""

    ref: Ref
    tensor_name: str
    dtype: DType | None
    shape: Sizes


class Entry(NamedTuple):
    """A way to call the model. Its endpoints are in the top-level graph."""

    key: str
    inputs: dict[str, Endpoint]
    outputs: dict[str, Endpoint]
